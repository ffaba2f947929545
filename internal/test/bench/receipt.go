package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

// receiptWorkload has the cases in which a commit could go unnoticed until the next poll.
// It needs fsync, since only then do commits overlap for long.
func receiptWorkload(ctx context.Context, b *bench) (report, error) {
	l := b.latencyLoad()
	result := report{
		load: fmt.Sprintf("One subscriber; %d rounds, one every %v, with fsync on. The time runs from the answer to a round's last commit until all its changes have come. "+
			"Some targets need --earlier.", l.blocks, l.pace),
		columns: []metric{medianLatency, tailLatency},
	}
	err := b.withPostgres(ctx, "fsync=on", func(b *bench) (err error) {
		earlier := *b
		earlier.pgfeedPath = b.earlierPath
		var contenders []contender
		for _, r := range []rounds{
			{name: "one commit", writers: 1},
			{name: "burst of 16", writers: 16},
			{name: "beside an open transaction", writers: 1, open: "BEGIN; INSERT INTO docs VALUES (0)"},
		} {
			contenders = append(contenders, r.on(b, b.onTables, r.name, l), r.on(b, b.onWAL, r.name+", "+fromWAL, l))
			if b.earlierPath != "" {
				contenders = append(contenders, r.on(&earlier, earlier.onTables, r.name+", earlier", l))
			}
			for _, m := range result.columns {
				result.targets = append(result.targets, target{of: r.name, against: r.name + ", earlier", metric: m, atMost: 1},
					target{of: r.name + ", " + fromWAL, against: r.name, metric: m, atMost: 1})
			}
		}
		result.rows, err = b.compare(ctx, contenders...)
		return err
	})
	return result, err
}

// rounds are commits that some writers make at the same moment.
type rounds struct {
	name    string
	writers int
	// open is run in a transaction that stays open.
	open string
}

func (r rounds) on(b *bench, capture func(string, string, []string, func(context.Context, *database) (figures, error)) contender, name string, l load) contender {
	return capture(name, docsSQL, []string{"docs"}, func(ctx context.Context, db *database) (figures, error) {
		return b.measureTables(ctx, db, func(srv server) (figures, error) { return r.measure(ctx, db, srv, l) })
	})
}

func (r rounds) measure(ctx context.Context, db *database, srv server, l load) (figures, error) {
	conns := make([]*pgx.Conn, r.writers+1)
	for i := range conns {
		conn, err := pgx.Connect(ctx, db.url)
		if err != nil {
			return nil, err
		}
		defer func() { _ = conn.Close(ctx) }()
		conns[i] = conn
	}
	if _, err := conns[r.writers].Exec(ctx, r.open); err != nil {
		return nil, err
	}
	s, err := subscribe(ctx, srv, request{}, new(atomic.Int64))
	if err != nil {
		return nil, err
	}
	defer s.socket.close()

	var latencies []float64
	for round, pace := 0, time.Tick(l.pace); round < l.warmUp+l.blocks; round++ {
		<-pace
		var writing errgroup.Group
		answered := make([]int64, r.writers)
		for i := range r.writers {
			writing.Go(func() error {
				_, err := conns[i].Exec(ctx, "INSERT INTO docs VALUES ($1, repeat('x', 100))", 1+round*r.writers+i)
				answered[i] = time.Now().UnixNano()
				return err
			})
		}
		if err := writing.Wait(); err != nil {
			return nil, err
		}
		if err := s.receiveUntil(func() bool { return len(s.receipts) >= (round+1)*r.writers }); err != nil {
			return nil, err
		}
		latencies = append(latencies, milliseconds(time.Duration(s.socket.readAt-slices.Max(answered))))
	}
	latencies = slices.Sorted(slices.Values(latencies[l.warmUp:]))
	// The commits of a round have no order.
	slices.SortFunc(s.receipts, func(a, b receipt) int { return cmp.Compare(a.seq, b.seq) })
	return figures{medianLatency: quantile(latencies, 0.5), tailLatency: quantile(latencies, 0.99)},
		checkDeliveries(s.receipts, everyNth(1, 1, (l.warmUp+l.blocks)*r.writers))
}
