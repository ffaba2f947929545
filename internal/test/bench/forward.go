package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pgfeed/pgfeed/internal/test/launch"
)

const (
	forwardRate        metric = "items/s"
	postgresCPUPerItem metric = "Postgres CPU µs/item"

	// sendsAtOnce is the forwarder's default.
	sendsAtOnce  = 32
	ownedDocsSQL = "CREATE TABLE docs (id serial PRIMARY KEY, owner int, body text)"
)

func forwardWorkload(ctx context.Context, b *bench) (report, error) {
	const bare, batched, grouped = "bare POSTs", "pgfeed, batches of 100", "pgfeed, 1,000 groups"
	l, items := b.latencyLoad(), b.count(100_000)
	result := report{
		load: fmt.Sprintf("%d changes of 100 bytes are committed, 100 in a transaction, with fsync on. Then the program starts, and posts them, %d at once, to a receiver "+
			"in the benchmark's process. Then %v, timed from before the INSERT is sent.", items, sendsAtOnce, l),
		columns: []metric{forwardRate, postgresCPUPerItem, medianLatency, tailLatency},
		targets: []target{
			{of: pgfeedName, against: pgstreamName, metric: forwardRate, atLeast: 1.25},
			{of: batched, against: pgstreamName, metric: forwardRate, atLeast: 3},
			{of: grouped, against: pgfeedName, metric: forwardRate, atLeast: 0.7},
		},
	}
	err := b.withPostgres(ctx, "fsync=on", func(b *bench) (err error) {
		contenders := []contender{
			{bare, func(ctx context.Context) (figures, error) { return postBare(ctx, items) }},
			b.forwarding(pgfeedName, items, webhookSink, b.insideForwarder("", "")),
			b.forwarding(batched, items, webhookSink, b.insideForwarder("", ", batch: 100")),
			b.forwarding(grouped, items, webhookSink, b.insideForwarder("&group_by=owner", "")),
			b.forwarding("pgfeed queue forward", items, webhookSink, b.separateForwarder),
			b.forwarding("pgfeed to Kafka (kfake)", items, kafkaSink, b.insideForwarder("", "")),
			b.forwarding("pgfeed to NATS", items, b.natsSink, b.insideForwarder("", "")),
		}
		if path, err := exec.LookPath(pgstreamName); err == nil {
			contenders = append(contenders, b.forwarding(pgstreamName, items, webhookSink, b.pgstream(path)))
		}
		result.rows, err = b.compare(ctx, contenders...)
		return err
	})
	return result, err
}

// forwarderKind readies a database that has the table docs, and returns the commands that will forward its changes.
type forwarderKind func(ctx context.Context, db *database, to *sink) ([]*exec.Cmd, error)

const feedsFile = `{listen: "127.0.0.1:0", metrics-listen: "127.0.0.1:0", source: table, public: true, queue-token: bench, feeds: [%s]}`

// applyFeeds returns the command that serves them.
func (b *bench) applyFeeds(ctx context.Context, feeds ...string) (*exec.Cmd, error) {
	file := filepath.Join(b.folder, "pgfeed.yaml")
	err := os.WriteFile(file, fmt.Appendf(nil, feedsFile, strings.Join(feeds, ",")), 0o600)
	if err == nil {
		_, err = runProgram(ctx, b.pgfeedPath, "apply", "--config", file)
	}
	return exec.CommandContext(ctx, b.pgfeedPath, "serve", "--config", file), err
}

func (b *bench) insideForwarder(request, keys string) forwarderKind {
	return func(ctx context.Context, db *database, to *sink) ([]*exec.Cmd, error) {
		forward := fmt.Sprintf("to: %q%s", to.url, keys)
		if to.arrivals != nil {
			forward += ", secret: " + webhookSecret
		}
		serve, err := b.applyFeeds(ctx, fmt.Sprintf(`{database-url: %q, tables: docs, queues: {name: work, request: "tables=docs%s", forward: {%s}}}`, db.url, request, forward))
		return []*exec.Cmd{serve}, err
	}
}

func (b *bench) separateForwarder(ctx context.Context, db *database, to *sink) ([]*exec.Cmd, error) {
	address, err := launch.FreeAddress()
	if err != nil {
		return nil, err
	}
	serve, err := b.applyFeeds(ctx, fmt.Sprintf(`{database-url: %q, tables: docs, queues: {name: work, request: tables=docs}}`, db.url))
	serve.Args = append(serve.Args, "--listen", address)
	return []*exec.Cmd{serve, exec.CommandContext(ctx, b.pgfeedPath, "queue", "forward", address+"/table/_queue/work", to.url, "--token", "bench", "--secret", webhookSecret)}, err
}

func (b *bench) forwarding(name string, items int, open func() (*sink, error), kind forwarderKind) contender {
	return contender{name, func(ctx context.Context) (result figures, err error) {
		to, err := open()
		if err != nil {
			return nil, err
		}
		defer to.close()
		err = b.withEmptyDatabase(ctx, func(db *database) error {
			if _, err := db.pool.Exec(ctx, ownedDocsSQL); err != nil {
				return err
			}
			commands, err := kind(ctx, db, to)
			for left := items; left > 0 && err == nil; left -= 100 {
				err = insertDocs(ctx, db, min(left, 100))
			}
			if err == nil {
				_, err = db.pool.Exec(ctx, "CHECKPOINT")
			}
			if err == nil {
				result, err = b.measureForwarding(ctx, db, to, items, commands)
			}
			return err
		})
		return result, err
	}}
}

func (b *bench) measureForwarding(ctx context.Context, db *database, to *sink, items int, commands []*exec.Cmd) (_ figures, err error) {
	before, err := db.postgresCPU(ctx)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	for _, command := range commands {
		process, failure := launch.Start(command, b.folder)
		if failure != nil {
			return nil, failure
		}
		defer func() {
			if _ = process.End(syscall.SIGTERM); err != nil {
				err = fmt.Errorf("%w\nthe last output:\n%s", err, lastLines(process.Output(), 10))
			}
		}()
	}
	err = poll(ctx, func() (bool, error) { return to.count() >= int64(items), nil })
	result := figures{forwardRate: float64(items) / time.Since(began).Seconds()}
	after, usageErr := db.postgresCPU(ctx)
	if arrived := to.count(); err != nil || usageErr != nil || arrived != int64(items) {
		return nil, errors.Join(err, usageErr, fmt.Errorf("%d items of %d arrived", arrived, items))
	}
	if result[postgresCPUPerItem] = microseconds(after-before) / float64(items); to.arrivals != nil {
		result[medianLatency], result[tailLatency], err = b.forwardingLatency(ctx, db, to)
	}
	return result, err
}

func (b *bench) forwardingLatency(ctx context.Context, db *database, to *sink) (median, tail float64, err error) {
	// This is of the first item that was drained.
	<-to.arrivals
	var latencies []float64
	l := b.latencyLoad()
	for i, pace := 0, time.Tick(l.pace); i < l.warmUp+l.blocks; i++ {
		<-pace
		began := time.Now()
		if err := insertDocs(ctx, db, 1); err != nil {
			return 0, 0, err
		}
		select {
		case at := <-to.arrivals:
			latencies = append(latencies, milliseconds(at.Sub(began)))
		case <-ctx.Done():
			return 0, 0, ctx.Err()
		}
	}
	latencies = slices.Sorted(slices.Values(latencies[l.warmUp:]))
	return quantile(latencies, 0.5), quantile(latencies, 0.99), nil
}

func insertDocs(ctx context.Context, db *database, rows int) error {
	_, err := db.pool.Exec(ctx, "INSERT INTO docs SELECT id, id % 1000, repeat('x', 100) FROM (SELECT nextval('docs_id_seq') FROM generate_series(1, $1::int)) n (id)", rows)
	return err
}

func poll(ctx context.Context, holds func() (bool, error)) error {
	for ctx.Err() == nil {
		if done, err := holds(); done || err != nil {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
	return ctx.Err()
}
