package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/lib/pgtemp"
	"github.com/pgfeed/pgfeed/internal/test/launch"
)

var writerCounts = []int{1, 16, 64}

func commitRate(writers int) metric { return metric(fmt.Sprintf("commits/s, %d writers", writers)) }

// walPerCommit is measured with walWriters. It depends on how many commits the server takes at once.
const (
	walPerCommit metric = "WAL bytes/commit, 16 writers"
	walWriters   int    = 16
)

// writersWorkload is what tracking a table costs those who write it, the server's work included.
func writersWorkload(ctx context.Context, b *bench) (report, error) {
	const untracked, notify, triggerAlone = "untracked", "triggers", "the trigger alone"
	seconds := b.count(5)
	result := report{
		load: fmt.Sprintf("pgbench's simple-update, prepared, at scale 10, for %d s, with fsync on and full-page writes off. pgbench_accounts is tracked.", seconds),
		targets: []target{
			{of: notify, against: untracked, metric: commitRate(16), atLeast: 0.7},
			{of: notify, against: untracked, metric: commitRate(64), atLeast: 0.7},
			{of: notify, against: untracked, metric: walPerCommit, atMost: 3},
			{of: fromWAL, against: recvlogical, metric: commitRate(16), atLeast: 0.85},
			{of: fromWAL, against: recvlogical, metric: commitRate(64), atLeast: 0.85},
			{of: fromWAL, against: untracked, metric: walPerCommit, atMost: 1.6},
		},
	}
	for _, writers := range writerCounts {
		result.columns = append(result.columns, commitRate(writers))
	}
	result.columns = append(result.columns, walPerCommit)
	err := withDurablePostgres(ctx, func(postgres *pgtemp.Server, db *database) (err error) {
		p := pgbench{program: postgres.Program("pgbench"), db: db, seconds: seconds}
		if _, err := p.run(ctx, "--initialize", "--scale=10"); err != nil {
			return err
		}
		alone := contender{untracked, func(ctx context.Context) (figures, error) { return p.measure(ctx, func(int) error { return nil }) }}
		result.rows, err = b.compare(ctx, alone, b.tracked(p, triggerAlone, false, "--wake", "poll"), b.tracked(p, notify, true),
			p.besideRecvlogical(postgres.Program(recvlogical)), b.tracked(p, fromWAL, true, "--capture", "wal"))
		return err
	})
	return result, err
}

// tracked takes flags of migrate.
func (b *bench) tracked(p pgbench, name string, isServed bool, flags ...string) contender {
	return contender{name, func(ctx context.Context) (rates figures, err error) {
		if err := b.command(ctx, p.db, append([]string{"migrate", "--source", "table"}, flags...)...); err != nil {
			return nil, err
		}
		if err := b.command(ctx, p.db, "track", "pgbench_accounts"); err != nil {
			return nil, err
		}
		if isServed {
			rates, err = b.measureServer(ctx, b.pgfeed(name, nativeProtocol, "--source", "table", "--public"), p.db, func(srv server) (figures, error) {
				return p.measure(ctx, func(commits int) error { return awaitHead(ctx, srv, commits) })
			})
		} else {
			rates, err = p.measure(ctx, func(int) error { return nil })
		}
		if err != nil {
			return nil, err
		}
		return rates, b.command(ctx, p.db, "migrate", "--source", "table", "--down")
	}}
}

// besideRecvlogical is the least that capture from the WAL can cost: the same changes are decoded, and thrown away.
func (p pgbench) besideRecvlogical(program string) contender {
	return contender{recvlogical, func(ctx context.Context) (figures, error) {
		if err := p.db.publish(ctx, "pgbench_accounts"); err != nil {
			return nil, err
		}
		reading, stop := context.WithCancel(ctx)
		var reader errgroup.Group
		reader.Go(func() error { return p.db.recvlogical(reading, program) })
		rates, err := p.measure(ctx, func(int) error { return nil })
		stop()
		_ = reader.Wait() // It was killed.
		return rates, errors.Join(err, p.db.unpublish(ctx, "pgbench_accounts"))
	}}
}

// awaitHead waits until the log has exactly so many changes.
func awaitHead(ctx context.Context, srv server, changes int) error {
	return eventually(ctx, func() error {
		var status struct{ Head int }
		_, body, err := launch.Get(ctx, "http://"+srv.address+"/table/status")
		if err == nil && (json.Unmarshal([]byte(body), &status) != nil || status.Head != changes) {
			err = fmt.Errorf("%d changes were committed, and the status is %s", changes, body)
		}
		return err
	})
}

type pgbench struct {
	program string
	db      *database
	seconds int
}

func (p pgbench) run(ctx context.Context, args ...string) ([]byte, error) {
	return runProgram(ctx, p.program, append(args, p.db.url)...)
}

var pgbenchResult = regexp.MustCompile(`(?s)actually processed: (\d+).*tps = ([\d.]+)`)

// measure gives catchUp the commits so far after each run, so that the server's WAL counts for that run.
func (p pgbench) measure(ctx context.Context, catchUp func(commits int) error) (figures, error) {
	result, commits := figures{}, 0
	for _, writers := range writerCounts {
		var start string
		if err := p.db.pool.QueryRow(ctx, "SELECT pg_current_wal_insert_lsn()::text").Scan(&start); err != nil {
			return nil, err
		}
		output, err := p.run(ctx, "--builtin=simple-update", "--protocol=prepared", fmt.Sprint("--client=", writers), fmt.Sprint("--time=", p.seconds))
		if err != nil {
			return nil, err
		}
		found := pgbenchResult.FindSubmatch(output)
		if found == nil {
			return nil, fmt.Errorf("pgbench printed no rate:\n%s", output)
		}
		processed, _ := strconv.Atoi(string(found[1])) // The pattern admits only numbers.
		result[commitRate(writers)], _ = strconv.ParseFloat(string(found[2]), 64)
		commits += processed
		if err := catchUp(commits); err != nil {
			return nil, err
		}
		if writers == walWriters {
			wal, err := p.db.number(ctx, "SELECT pg_current_wal_insert_lsn() - $1::text::pg_lsn", start)
			if err != nil {
				return nil, err
			}
			result[walPerCommit] = wal / float64(processed)
		}
	}
	return result, nil
}
