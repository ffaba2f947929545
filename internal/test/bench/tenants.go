package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

const ordersSQL = `CREATE TABLE orders (id int PRIMARY KEY, tenant text, body text)`

func tenantsWorkload(ctx context.Context, b *bench) (report, error) {
	const byAccount, byTenant = "an account each", "a tenant each"
	names := accounts(b.count(10_000))
	l := b.spreadLoad(slices.Collect(slices.Chunk(names, 1)), len(names))
	tenants := b.onTables(byTenant, ordersSQL, []string{"orders"}, func(ctx context.Context, db *database) (figures, error) {
		kind := b.pgfeed(byTenant, tenantProtocol, "--source", "table", "--public")
		return b.measureServer(ctx, kind, db, func(srv server) (figures, error) { return measureTenants(ctx, db, srv, l) })
	})
	contenders := append(b.liveContenders(l, b.pgfeed(byAccount, nativeProtocol)), tenants)
	rows, err := b.compare(ctx, contenders...)
	return report{
		load:    fmt.Sprintf("%d subscribers; %v. A trace goes to two accounts, and in its place two rows of its size go to a tenant each.", len(names), l),
		columns: []metric{cpuPerDelivery, peakMemory, deliveries},
		rows:    rows,
		targets: []target{{of: byTenant, against: byAccount, metric: cpuPerDelivery, atMost: 1.5}},
	}, err
}

// measureTenants gives each subscriber a row for every trace that it would have had.
func measureTenants(ctx context.Context, db *database, srv server, l load) (figures, error) {
	r := &liveRun{db: db, server: srv, load: l, script: l.script(), audience: newAudience(ctx)}
	ids, tenants, due := make([][]int64, len(r.script.blocks)), make([][]string, len(r.script.blocks)), make([][]int64, len(l.filters))
	for subscriber, traces := range r.script.due {
		for _, trace := range traces {
			block, id := trace/l.tracesPerBlock, int64(trace*len(l.filters)+subscriber)
			ids[block], tenants[block] = append(ids[block], id), append(tenants[block], l.filters[subscriber][0])
			due[subscriber] = append(due[subscriber], id)
		}
	}
	write := func(from, to, delivered int) (usage, error) {
		pace := time.NewTicker(l.pace)
		defer pace.Stop()
		for block := from; block < to; block++ {
			_, err := db.pool.Exec(ctx, "INSERT INTO orders SELECT *, repeat('x', $3) FROM unnest($1::int[], $2::text[])",
				ids[block], tenants[block], len(sampleTrace().JSON()))
			if err = cmp.Or(err, r.audience.wait(pace.C)); err != nil {
				return usage{}, err
			}
		}
		if err := r.audience.await(&r.audience.delivered, delivered); err != nil {
			return usage{}, err
		}
		return usageOf(srv.pid)
	}

	err := r.gather()
	if err == nil {
		r.before, err = write(0, l.warmUp, r.script.dueInWarmUp)
	}
	if err == nil {
		r.after, err = write(l.warmUp, len(ids), r.script.dueInAll)
	}
	err = cmp.Or(r.audience.dismiss(), err)
	for i := 0; err == nil && i < len(due); i++ {
		err = checkDeliveries(r.subscribers[i].receipts, due[i])
	}
	count := float64(r.script.dueInAll - r.script.dueInWarmUp)
	return figures{deliveries: count, cpuPerDelivery: microseconds(r.after.cpu-r.before.cpu) / count, peakMemory: r.after.peakResidentMiB}, err
}
