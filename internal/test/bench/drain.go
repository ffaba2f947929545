package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

const (
	storedPerChange metric = "stored bytes/change"

	drainedSQL = "CREATE TABLE drained (" + ledgerColumns + ");"
	// Each row has about 148 bytes.
	backlogSQL = `DO $$ BEGIN FOR low IN 1..%d BY 100 LOOP
		INSERT INTO drained SELECT n, 'owner ' || n, n, repeat('x', 80) FROM generate_series(low, least(low + 99, %[1]d)) n; COMMIT;
	END LOOP; END $$`
)

func drainWorkload(ctx context.Context, b *bench) (report, error) {
	const intoLog = fromWAL + ", into the log"
	count := b.count(500_000)
	rows, err := b.compare(ctx,
		contender{recvlogical, func(ctx context.Context) (measured figures, err error) {
			err = b.withEmptyDatabase(ctx, func(db *database) error {
				measured, err = db.measureRecvlogical(ctx, b.postgres.Program(recvlogical), count)
				return err
			})
			return measured, err
		}},
		b.onTables(pgfeedName, drainedSQL, []string{"drained"}, func(ctx context.Context, db *database) (figures, error) { return b.measureDrain(ctx, db, count) }),
		b.onWAL(fromWAL, drainedSQL, []string{"drained"}, func(ctx context.Context, db *database) (figures, error) { return b.measureDrain(ctx, db, count) }),
		b.onWAL(intoLog, drainedSQL, []string{"drained"}, func(ctx context.Context, db *database) (figures, error) { return b.measureIntoLog(ctx, db, count) }))
	return report{
		load:    fmt.Sprintf("%d inserts of 148 bytes wait, in transactions of 100. The time runs from the program's start until one subscriber has them all.", count),
		columns: []metric{changeRate, storedPerChange},
		rows:    rows,
		targets: []target{
			{of: pgfeedName, against: recvlogical, metric: changeRate, atLeast: 0.6},
			{of: pgfeedName, metric: storedPerChange, atMost: 60},
			{of: fromWAL, against: recvlogical, metric: changeRate, atLeast: 0.8},
			{of: intoLog, against: recvlogical, metric: changeRate, atLeast: 1},
		},
	}, err
}

func (b *bench) measureDrain(ctx context.Context, db *database, count int) (figures, error) {
	if _, err := db.pool.Exec(ctx, fmt.Sprintf(backlogSQL, count)); err != nil {
		return nil, err
	}
	due, began := everyNth(1, 1, count), time.Now()
	return b.measureTables(ctx, db, func(srv server) (figures, error) {
		s, err := subscribe(ctx, srv.asking("tables=drained&from=oldest"), request{}, new(atomic.Int64))
		if err != nil {
			return nil, err
		}
		defer s.socket.close()
		s.receipts = slices.Grow(s.receipts, count)
		if err := s.receiveUntil(func() bool { return len(s.receipts) >= count }); err != nil {
			return nil, err
		}
		rate := float64(count) / time.Since(began).Seconds()
		stored, err := db.number(ctx, "SELECT pg_total_relation_size('pgfeed.changes')")
		if err != nil {
			return nil, err
		}
		return figures{changeRate: rate, storedPerChange: stored / float64(count)}, checkDeliveries(s.receipts, due)
	})
}

// measureIntoLog has no subscriber.
func (b *bench) measureIntoLog(ctx context.Context, db *database, count int) (figures, error) {
	if _, err := db.pool.Exec(ctx, fmt.Sprintf(backlogSQL, count)); err != nil {
		return nil, err
	}
	began := time.Now()
	return b.measureTables(ctx, db, func(srv server) (figures, error) {
		err := awaitHead(ctx, srv, count)
		return figures{changeRate: float64(count) / time.Since(began).Seconds()}, err
	})
}

// measureRecvlogical decodes the same inserts with pgoutput, and keeps nothing.
func (db *database) measureRecvlogical(ctx context.Context, program string, count int) (figures, error) {
	if _, err := db.pool.Exec(ctx, drainedSQL); err != nil {
		return nil, err
	}
	if err := db.publish(ctx, "drained"); err != nil {
		return nil, err
	}
	if _, err := db.pool.Exec(ctx, fmt.Sprintf(backlogSQL, count)); err != nil {
		return nil, err
	}
	var end string
	if err := db.pool.QueryRow(ctx, "SELECT pg_current_wal_flush_lsn()::text").Scan(&end); err != nil {
		return nil, err
	}
	began := time.Now()
	if err := db.recvlogical(ctx, program, "--endpos", end); err != nil {
		return nil, err
	}
	return figures{changeRate: float64(count) / time.Since(began).Seconds()}, db.unpublish(ctx, "drained")
}

// everyNth counts from first through last.
func everyNth(first, step, last int) (ids []int64) {
	for id := first; id <= last; id += step {
		ids = append(ids, int64(id))
	}
	return ids
}
