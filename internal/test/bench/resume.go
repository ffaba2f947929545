package main

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	timeToLive metric = "s until all are live"
	liveShare  metric = "share that is live"
)

// restart is clients who each follow a tenant, and come back to a new server.
type restart struct {
	clients, gap int
	// CPU is measured until all are live, but for at least window and at most cutOff.
	window, cutOff time.Duration
}

func resumeWorkload(ctx context.Context, b *bench) (report, error) {
	const noGap, withGap = "no gap", "gap"
	r := restart{clients: b.count(1500), gap: b.count(40_000), window: b.pause(10 * time.Second), cutOff: 90 * time.Second}
	resuming := func(name string, r restart) contender {
		return b.onTables(name, ordersSQL, []string{"orders"}, func(ctx context.Context, db *database) (figures, error) { return r.measure(ctx, b, db) })
	}
	unbroken := r
	unbroken.gap = 0
	rows, err := b.compare(ctx, resuming(noGap, unbroken), resuming(withGap, r))
	return report{
		load: fmt.Sprintf("%d clients, each with a where of its own, resume across %d commits while 1000 more come each second. The time runs from the server's start, "+
			"and is cut off at %v. CPU is the mean over that time, or over %v if that is longer.", r.clients, r.gap, r.cutOff, r.window),
		columns: []metric{timeToLive, liveShare, postgresCores, coresOfOthers, writeRate},
		rows:    rows,
		targets: []target{{of: withGap, metric: timeToLive, atMost: 10}, {of: withGap, against: noGap, metric: postgresCores, atMost: 2}},
	}, err
}

// orderSQL inserts the order with some id. The tenants take turns, from 0 on.
func (r restart) orderSQL(id string) string {
	return fmt.Sprintf("INSERT INTO orders VALUES (%s, (%[1]s - 1) %% %d, repeat('x', 100))", id, r.clients)
}

func (restart) query(tenant int) string { return fmt.Sprint("tables=orders&where.tenant=", tenant) }

func (r restart) measure(ctx context.Context, b *bench, db *database) (figures, error) {
	cursors := make([]string, r.clients)
	_, err := b.measureTables(ctx, db, func(srv server) (figures, error) {
		for i := range cursors {
			s, err := subscribe(ctx, srv.asking(r.query(i)), request{}, new(atomic.Int64))
			if err != nil {
				return nil, err
			}
			s.socket.close()
			cursors[i] = s.start
		}
		return nil, nil
	})
	if err != nil {
		return nil, err
	}
	if _, err := db.pool.Exec(ctx, fmt.Sprintf("DO $$ BEGIN FOR n IN 1..%d LOOP %s; COMMIT; END LOOP; END $$", r.gap, r.orderSQL("n"))); err != nil {
		return nil, err
	}

	w, err := db.writeSteadily(ctx, r.orderSQL("$1::int"), r.gap+1, time.Millisecond)
	if err != nil {
		return nil, err
	}
	defer w.close()
	return b.measureTables(ctx, db, func(srv server) (figures, error) { return r.resume(ctx, srv, w, cursors) })
}

func (r restart) resume(ctx context.Context, srv server, w *steadyWriter, cursors []string) (figures, error) {
	clients, subscribers, live := newAudience(ctx), make([]*subscriber, r.clients), new(atomic.Int64)
	allLive := make(chan time.Time, 1)
	for i, cursor := range cursors {
		clients.start(func() error {
			s, err := clients.subscribe(srv.asking(r.query(i)+"&cursor="+cursor), request{})
			if err != nil {
				return err
			}
			defer s.socket.close()
			subscribers[i] = s
			if err := s.receiveUntil(func() bool { return s.live }); err != nil {
				return err
			}
			if due := len(everyNth(i+1, r.clients, r.gap)); len(s.receipts) < due {
				return fmt.Errorf("client %d is live with %d of the gap's %d changes", i, len(s.receipts), due)
			}
			if live.Add(1) == int64(r.clients) {
				allLive <- time.Now()
			}
			return s.receiveUntil(func() bool { return false })
		})
	}
	took := r.cutOff
	select {
	case at := <-allLive:
		took = at.Sub(w.began)
	case <-time.After(r.cutOff - time.Since(w.began)):
	case <-clients.ctx.Done():
	}
	err := clients.wait(time.After(r.window - time.Since(w.began)))
	share := float64(live.Load()) / float64(r.clients)
	measured, unmeasured := w.figures(ctx)
	if err := cmp.Or(clients.dismiss(), err, unmeasured); err != nil {
		return nil, err
	}
	measured[timeToLive], measured[liveShare] = took.Seconds(), share
	for i, s := range subscribers {
		if s == nil {
			continue // It was cut off before it had subscribed.
		}
		if err := checkDeliveries(s.receipts, everyNth(i+1, r.clients, len(s.receipts)*r.clients)); err != nil {
			return nil, fmt.Errorf("client %d: %w", i, err)
		}
	}
	return measured, nil
}
