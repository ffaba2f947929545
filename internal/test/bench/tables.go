package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	docsSQL = `CREATE TABLE docs (id int PRIMARY KEY, body text);`

	changeRate metric = "changes/s"
)

// neighbour is something in the database that should not slow the table docs.
type neighbour struct {
	name, sql string
	tracked   []string
	// open is run in a transaction that stays open.
	open string
}

func (b *bench) neighbours() []neighbour {
	many := neighbour{name: fmt.Sprintf("beside %d tables", b.count(200))}
	for i := range b.count(200) {
		many.tracked = append(many.tracked, fmt.Sprint("other_", i))
		many.sql += fmt.Sprintf("CREATE TABLE other_%d (LIKE docs INCLUDING ALL);", i)
	}
	partitions := neighbour{
		name: fmt.Sprintf("beside %d partitions", b.count(1000)), tracked: []string{"other"},
		sql: "CREATE TABLE other (LIKE docs INCLUDING ALL) PARTITION BY LIST (id);",
	}
	for i := range b.count(1000) {
		partitions.sql += fmt.Sprintf("CREATE TABLE other_%d PARTITION OF other FOR VALUES IN (%[1]d);", i)
	}
	return []neighbour{{name: "alone"}, many, partitions, {
		name: fmt.Sprintf("beside %d open rows", b.count(100_000)), tracked: []string{"other"},
		sql:  "CREATE TABLE other (LIKE docs INCLUDING ALL)",
		open: fmt.Sprintf("BEGIN; INSERT INTO other SELECT generate_series(1, %d)", b.count(100_000)),
	}}
}

func tablesWorkload(ctx context.Context, b *bench) (report, error) {
	l, rows := b.latencyLoad(), b.count(200_000)
	result := report{
		load:    fmt.Sprintf("One subscriber to one table; %v, timed from before the INSERT is sent. Then one commit of %d rows, timed from its end.", l, rows),
		columns: []metric{medianLatency, tailLatency, changeRate},
	}
	var contenders []contender
	for i, n := range b.neighbours() {
		if i > 0 {
			result.targets = append(result.targets, target{of: n.name, against: contenders[0].name, metric: medianLatency, atMost: 1.5})
		}
		contenders = append(contenders, b.onTables(n.name, docsSQL+n.sql, append(n.tracked, "docs"), func(ctx context.Context, db *database) (figures, error) {
			return b.measureTables(ctx, db, func(srv server) (figures, error) { return db.measureTable(ctx, srv, n, l, rows) })
		}))
	}
	var err error
	result.rows, err = b.compare(ctx, contenders...)
	return result, err
}

func (db *database) measureTable(ctx context.Context, srv server, n neighbour, l load, rows int) (figures, error) {
	other, err := pgx.Connect(ctx, db.url)
	if err != nil {
		return nil, err
	}
	defer func() { _ = other.Close(ctx) }()
	if _, err := other.Exec(ctx, n.open); err != nil {
		return nil, err
	}
	s, err := subscribe(ctx, srv, request{}, new(atomic.Int64))
	if err != nil {
		return nil, err
	}
	defer s.socket.close()

	// Write returns when it began and when it had committed, once its rows have arrived.
	var due []int64
	write := func(count int) (began, committed time.Time, err error) {
		first := len(due) + 1
		for id := range count {
			due = append(due, int64(first+id))
		}
		began = time.Now()
		_, err = db.pool.Exec(ctx, "INSERT INTO docs SELECT generate_series($1::int, $2), repeat('x', 100)", first, len(due))
		if err != nil {
			return began, began, err
		}
		return began, time.Now(), s.receiveUntil(func() bool { return len(s.receipts) >= len(due) })
	}
	var latencies []float64
	for i, pace := 0, time.Tick(l.pace); i < l.warmUp+l.blocks; i++ {
		<-pace
		began, _, err := write(1)
		if err != nil {
			return nil, err
		}
		latencies = append(latencies, milliseconds(time.Since(began)))
	}
	latencies = slices.Sorted(slices.Values(latencies[l.warmUp:]))
	_, committed, err := write(rows)
	if err != nil {
		return nil, err
	}
	return figures{
		medianLatency: quantile(latencies, 0.5), tailLatency: quantile(latencies, 0.99), changeRate: float64(rows) / time.Since(committed).Seconds(),
	}, checkDeliveries(s.receipts, due)
}
