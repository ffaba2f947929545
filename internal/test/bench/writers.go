package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtemp"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

var writerCounts = []int{1, 16, 64}

func commitRate(writers int) metric { return metric(fmt.Sprintf("commits/s, %d writers", writers)) }

// writersWorkload is what tracking a table costs those who write it, the sequencer's work included.
func writersWorkload(ctx context.Context, b *bench) (report, error) {
	seconds := b.count(5)
	result := report{load: fmt.Sprintf("pgbench's simple-update, prepared, at scale 10, for %d s, with fsync on. pgbench_accounts is tracked.", seconds)}
	for _, writers := range writerCounts {
		result.columns = append(result.columns, commitRate(writers))
	}
	err := withDurablePostgres(ctx, func(postgres *pgtemp.Server, db *database) (err error) {
		p := pgbench{program: postgres.Program("pgbench"), db: db, seconds: seconds}
		if _, err := p.run(ctx, "--initialize", "--scale=10"); err != nil {
			return err
		}
		untracked := contender{"untracked", func(ctx context.Context) (figures, error) {
			rates, _, err := p.measure(ctx)
			return rates, err
		}}
		result.rows, err = b.compare(ctx, untracked, b.tracked(p, "notify"), b.tracked(p, "wal"))
		return err
	})
	return result, err
}

func (b *bench) tracked(p pgbench, wake string) contender {
	pool := p.db.pool
	return contender{wake, func(ctx context.Context) (figures, error) {
		if err := migrations.UpWith(ctx, pool, migrations.Table, migrations.Options{WAL: wake == "wal"}); err != nil {
			return nil, err
		}
		if _, err := changelog.Track(ctx, pool, "pgbench_accounts", nil); err != nil {
			return nil, err
		}
		rates, err := b.measureServer(ctx, b.pgfeed(wake, nativeProtocol, "--source", "table", "--public", "--wake", wake), p.db, func(server) (figures, error) {
			rates, commits, err := p.measure(ctx)
			if err != nil {
				return nil, err
			}
			return backoff.Retry(ctx, func() (figures, error) {
				var logged int
				if err := pool.QueryRow(ctx, "SELECT head FROM pgfeed.log_state").Scan(&logged); err != nil || logged == commits {
					return rates, err
				}
				return nil, fmt.Errorf("%d changes were logged for %d commits", logged, commits)
			}, backoff.WithMaxElapsedTime(10*time.Second))
		})
		if err != nil {
			return nil, err
		}
		return rates, migrations.Down(ctx, pool, migrations.Table)
	}}
}

type pgbench struct {
	program string
	db      *database
	seconds int
}

func (p pgbench) run(ctx context.Context, args ...string) ([]byte, error) {
	output, err := exec.CommandContext(ctx, p.program, append(args, p.db.url)...).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("pgbench: %w\n%s", err, output)
	}
	return output, nil
}

var pgbenchResult = regexp.MustCompile(`(?s)actually processed: (\d+).*tps = ([\d.]+)`)

func (p pgbench) measure(ctx context.Context) (rates figures, commits int, err error) {
	rates = figures{}
	for _, writers := range writerCounts {
		output, err := p.run(ctx, "--builtin=simple-update", "--protocol=prepared", fmt.Sprint("--client=", writers), fmt.Sprint("--time=", p.seconds))
		if err != nil {
			return nil, 0, err
		}
		found := pgbenchResult.FindSubmatch(output)
		if found == nil {
			return nil, 0, fmt.Errorf("pgbench printed no rate:\n%s", output)
		}
		processed, _ := strconv.Atoi(string(found[1])) // The pattern admits only numbers.
		rates[commitRate(writers)], _ = strconv.ParseFloat(string(found[2]), 64)
		commits += processed
	}
	return rates, commits, nil
}
