package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
)

const (
	connectionsPerFeed metric = "connections/feed"
	mostConnections    metric = "most of one feed"
	idleCores          metric = "pgfeed's cores"
	idlePostgresCores  metric = "Postgres's cores"
)

func feedsWorkload(ctx context.Context, b *bench) (report, error) {
	const plain, forwarding = "streams", "with a forwarder each"
	count, wait := b.count(50), b.pause(20*time.Second)
	result := report{
		load:    fmt.Sprintf("One server has %d feeds, each of a table in its own database, and nothing is written. They are watched for %v, after as long again.", count, wait),
		columns: []metric{peakMemory, connectionsPerFeed, mostConnections, idleCores, idlePostgresCores},
	}
	for _, name := range []string{plain, forwarding} {
		result.targets = append(result.targets, target{of: name, metric: peakMemory, atMost: 200}, target{of: name, metric: mostConnections, atMost: 3})
	}
	err := b.withPostgres(ctx, "max_connections=500", func(b *bench) error {
		return b.withDatabases(ctx, count, nil, func(databases []*database) (err error) {
			result.rows, err = b.compare(ctx,
				b.idleFeeds(plain, databases, wait, "queue-token: []"),
				b.idleFeeds(forwarding, databases, wait, `queues: {name: work, request: tables=docs, forward: "http://127.0.0.1:1"}`))
			return err
		})
	})
	return result, err
}

// withDatabases adds to those that it is given, until there are enough. Each has the table docs.
func (b *bench) withDatabases(ctx context.Context, count int, made []*database, use func([]*database) error) error {
	if len(made) == count {
		return use(made)
	}
	return b.withEmptyDatabase(ctx, func(db *database) error {
		if _, err := db.pool.Exec(ctx, ownedDocsSQL); err != nil {
			return err
		}
		db.pool.Reset()
		return b.withDatabases(ctx, count, append(made, db), use)
	})
}

func (b *bench) idleFeeds(name string, databases []*database, wait time.Duration, keys string) contender {
	var feeds []string
	for i, db := range databases {
		feeds = append(feeds, fmt.Sprintf("{name: feed%d, database-url: %q, tables: docs, %s}", i, db.url, keys))
	}
	kind := serverKind{readyPath: fmt.Sprintf("/feed%d/readyz", len(feeds)-1), command: func(ctx context.Context, _ *database, address string) (*exec.Cmd, error) {
		serve, err := b.applyFeeds(ctx, feeds...)
		serve.Args = append(serve.Args, "--listen", address)
		return serve, err
	}}
	db := databases[0]
	return contender{name, func(ctx context.Context) (figures, error) {
		return b.measureServer(ctx, kind, db, func(srv server) (figures, error) {
			pause.For(ctx, wait)
			before, _ := usageOf(srv.pid) // If it has ended, the second reading fails.
			postgresBefore, err := db.postgresCPU(ctx)
			result := figures{}
			const samples = 20
			for i := 0; i < samples && err == nil && pause.For(ctx, wait/samples); i++ {
				var all, most float64
				err = db.pool.QueryRow(ctx, "SELECT sum(count), max(count) FROM (SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'pgfeed%' GROUP BY datname) feeds").Scan(&all, &most)
				result[connectionsPerFeed] += all / float64(len(feeds)) / samples
				result[mostConnections] = max(result[mostConnections], most)
			}
			after, usageErr := usageOf(srv.pid)
			postgresAfter, postgresErr := db.postgresCPU(ctx)
			result[peakMemory], result[idleCores], result[idlePostgresCores] = after.peakResidentMiB, (after.cpu-before.cpu).Seconds()/wait.Seconds(), (postgresAfter-postgresBefore).Seconds()/wait.Seconds()
			return result, errors.Join(err, usageErr, postgresErr)
		})
	}}
}
