package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// dormantWorkload is what it costs Postgres to have a server watch over tables that nobody writes.
func dormantWorkload(ctx context.Context, b *bench) (report, error) {
	const idle, busy = "idle database", "an untracked table is written"
	tables, window := b.count(5000), b.pause(30*time.Second)
	result := report{
		load:    fmt.Sprintf("%d tracked tables are not written for %v, and one has a subscriber. The untracked table gets 100 commits a second.", tables, window),
		columns: []metric{coresOfOthers, writeRate},
		targets: []target{{of: idle, metric: coresOfOthers, atMost: 0.05}, {of: busy, metric: coresOfOthers, atMost: 0.05}},
	}
	err := b.withTables(ctx, ledgersSQL(tables), ledgers(tables), func(db *database) (err error) {
		// Autovacuum would otherwise clean the catalog while the clock runs.
		for _, sql := range []string{"CREATE TABLE untracked (id int)", "VACUUM ANALYZE"} {
			if _, err := db.pool.Exec(ctx, sql); err != nil {
				return err
			}
		}
		beside := func(name, sql string) contender {
			return contender{name, func(ctx context.Context) (figures, error) {
				return b.measureTables(ctx, db, func(srv server) (figures, error) { return db.measureDormant(ctx, srv, sql, window) })
			}}
		}
		// The first server has work left over from the tracking, which would fall on the first row alone.
		if _, err := beside(idle, "").measure(ctx); err != nil {
			return err
		}
		result.rows, err = b.compare(ctx, beside(idle, ""), beside(busy, "INSERT INTO untracked VALUES ($1)"))
		return err
	})
	return result, err
}

func (db *database) measureDormant(ctx context.Context, srv server, sql string, window time.Duration) (figures, error) {
	clients, err := keepSubscribed(ctx, srv.asking("tables=ledger_1"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = clients.dismiss() }() // Its waits tell of a failure.
	// What a server does once, as it starts, is left out.
	if err := clients.wait(time.After(window / 3)); err != nil {
		return nil, err
	}
	w, err := db.writeSteadily(ctx, sql, 1, 10*time.Millisecond)
	if err != nil {
		return nil, err
	}
	defer w.close()
	if err := clients.wait(time.After(window)); err != nil {
		return nil, err
	}
	return w.figures(ctx)
}

// keepSubscribed returns an audience of one, since a server without subscribers reads nothing.
func keepSubscribed(ctx context.Context, srv server) (*audience, error) {
	clients := newAudience(ctx)
	s, err := subscribe(clients.ctx, srv, request{}, new(atomic.Int64))
	if err != nil {
		_ = clients.dismiss() // It has no clients.
		return nil, err
	}
	clients.start(func() error { return s.receiveUntil(func() bool { return false }) })
	return clients, nil
}
