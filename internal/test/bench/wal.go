package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

const (
	fromWAL     = "from the WAL"
	recvlogical = "pg_recvlogical"
)

// onWAL is [bench.onTables] with the capture from the WAL.
func (b *bench) onWAL(name, sql string, tracked []string, measure func(context.Context, *database) (figures, error)) contender {
	return b.onTables(name, sql, tracked, func(ctx context.Context, db *database) (figures, error) {
		if err := b.command(ctx, db, "migrate", "--source", "table", "--capture", "wal"); err != nil {
			return nil, err
		}
		measured, err := measure(ctx, db)
		return measured, errors.Join(err, b.command(ctx, db, "migrate", "--source", "table", "--down"))
	})
}

// publish gives a table what pgfeed would, with a publication and a slot that are both named peer.
func (db *database) publish(ctx context.Context, table string) error {
	_, err := db.pool.Exec(ctx, "ALTER TABLE "+table+" REPLICA IDENTITY FULL; CREATE PUBLICATION peer FOR TABLE "+table)
	if err == nil {
		_, err = db.pool.Exec(ctx, "SELECT pg_create_logical_replication_slot('peer', 'pgoutput')")
	}
	return err
}

// unpublish waits until the slot's reader has gone.
func (db *database) unpublish(ctx context.Context, table string) error {
	return eventually(ctx, func() error {
		_, err := db.pool.Exec(ctx, "SELECT pg_drop_replication_slot('peer'); DROP PUBLICATION peer; ALTER TABLE "+table+" REPLICA IDENTITY DEFAULT")
		return err
	})
}

func (db *database) recvlogical(ctx context.Context, program string, flags ...string) error {
	_, err := runProgram(ctx, program, append(flags, "--dbname", db.url, "--slot=peer", "--start", "--no-loop",
		"--option=proto_version=1", "--option=publication_names=peer", "--fsync-interval=0", "--file", os.DevNull)...)
	return err
}

const loadTime metric = "load s"

// bulkWorkload is one large transaction beside a server.
func bulkWorkload(ctx context.Context, b *bench) (report, error) {
	const untracked = "untracked"
	count := b.count(5_000_000)
	load := func(ctx context.Context, db *database) (figures, error) {
		began := time.Now()
		_, err := db.pool.Exec(ctx, "INSERT INTO drained SELECT n, 'owner ' || n, n, repeat('x', 80) FROM generate_series(1, $1::int) n", count)
		return figures{loadTime: time.Since(began).Seconds()}, err
	}
	served := func(ctx context.Context, db *database) (figures, error) {
		return b.measureTables(ctx, db, func(srv server) (figures, error) {
			measured, err := load(ctx, db)
			if err != nil {
				return nil, err
			}
			began := time.Now()
			if err := awaitHead(ctx, srv, count); err != nil {
				return nil, err
			}
			measured[changeRate] = float64(count) / time.Since(began).Seconds()
			used, err := usageOf(srv.pid)
			measured[peakMemory] = used.peakResidentMiB
			return measured, err
		})
	}
	rows, err := b.compare(ctx, b.onTables(untracked, drainedSQL+docsSQL, []string{"docs"}, load), b.onWAL(fromWAL, drainedSQL, []string{"drained"}, served))
	return report{
		load:    fmt.Sprintf("One INSERT of %d rows of 148 bytes, and then the rate at which they enter the log.", count),
		columns: []metric{loadTime, changeRate, peakMemory},
		rows:    rows,
		targets: []target{{of: fromWAL, against: untracked, metric: loadTime, atMost: 1.3}},
	}, err
}
