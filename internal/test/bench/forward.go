package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/lib/pgtemp"
	"github.com/pgfeed/pgfeed/internal/test/launch"
)

const (
	forwardRate        metric = "items/s"
	groupedForwardRate metric = "items/s, 1000 groups"
)

func forwardWorkload(ctx context.Context, b *bench) (report, error) {
	l, items := b.latencyLoad(), b.count(50_000)
	result := report{
		load: fmt.Sprintf("One forwarder drains %d changes of 100 bytes, with fsync on. To the webhook also %v, timed from before the INSERT is sent. "+
			"The destinations run in the benchmark's process.", items, l),
		columns: []metric{forwardRate, groupedForwardRate, medianLatency, tailLatency},
	}
	err := withDurablePostgres(ctx, func(_ *pgtemp.Server, db *database) error {
		_, err := db.pool.Exec(ctx, "CREATE TABLE docs (id serial PRIMARY KEY, owner int, body text)")
		if err == nil {
			err = b.command(ctx, db, "track", "docs")
		}
		if err == nil {
			result.rows, err = b.compare(ctx,
				b.forwarder("webhook", db, items, webhookSink), b.forwarder("webhook, concurrency 256", db, items, webhookSink, "--concurrency", "256"),
				b.forwarder("Kafka (kfake)", db, items, kafkaSink), b.forwarder("NATS", db, items, b.natsSink))
		}
		return err
	})
	return result, err
}

func (b *bench) forwarder(name string, db *database, items int, open func() (*sink, error), flags ...string) contender {
	kind := b.pgfeed(name, tableProtocol, "--source", "table", "--public", "--queue-token", "bench")
	return contender{name, func(ctx context.Context) (figures, error) {
		return b.measureServer(ctx, kind, db, func(srv server) (figures, error) {
			to, err := open()
			if err != nil {
				return nil, err
			}
			defer to.close()
			to.arguments = append(to.arguments, flags...)
			f := &forwarding{bench: b, db: db, queue: srv.address + "/table/_queue/work", to: to, figures: figures{}}
			if err := f.measure(ctx, "", items, forwardRate); err != nil {
				return nil, err
			}
			return f.figures, f.measure(ctx, "&group_by=owner", items, groupedForwardRate)
		})
	}}
}

// forwarding is the measurement of one destination.
type forwarding struct {
	*bench
	db    *database
	queue string
	to    *sink
	figures
}

var benchClient = client.Options{Token: "bench"}

func (f *forwarding) measure(ctx context.Context, settings string, items int, rate metric) (err error) {
	if _, err := client.CreateQueue(ctx, f.queue+"?tables=docs"+settings, benchClient); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.DeleteQueue(ctx, f.queue, benchClient)) }()
	if err := f.insert(ctx, items); err != nil {
		return err
	}
	if err := f.awaitDepth(ctx, items); err != nil {
		return err
	}
	if _, err := f.db.pool.Exec(ctx, "VACUUM ANALYZE"); err != nil {
		return err
	}

	before, began := f.to.count(), time.Now()
	process, err := launch.Start(exec.CommandContext(ctx, f.pgfeedPath, append([]string{"queue", "forward", "--token", "bench", f.queue}, f.to.arguments...)...), f.folder)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, process.End(syscall.SIGTERM)) }()
	err = poll(ctx, func() (bool, error) { return f.to.count()-before >= int64(items), nil })
	if err == nil {
		err = f.awaitDepth(ctx, 0)
	}
	f.figures[rate] = float64(items) / time.Since(began).Seconds()
	if arrived := f.to.count() - before; err != nil || arrived != int64(items) {
		return errors.Join(err, fmt.Errorf("%d items of %d arrived; the forwarder's last output:\n%s", arrived, items, lastLines(process.Output(), 10)))
	}
	if f.to.arrivals != nil && rate == forwardRate {
		return f.measureLatency(ctx)
	}
	return nil
}

func (f *forwarding) measureLatency(ctx context.Context) error {
	// This is of the first item that was drained.
	<-f.to.arrivals
	var latencies []float64
	l := f.latencyLoad()
	for i, pace := 0, time.Tick(l.pace); i < l.warmUp+l.blocks; i++ {
		<-pace
		began := time.Now()
		if err := f.insert(ctx, 1); err != nil {
			return err
		}
		select {
		case at := <-f.to.arrivals:
			latencies = append(latencies, milliseconds(at.Sub(began)))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	latencies = slices.Sorted(slices.Values(latencies[l.warmUp:]))
	f.figures[medianLatency], f.figures[tailLatency] = quantile(latencies, 0.5), quantile(latencies, 0.99)
	return nil
}

func (f *forwarding) insert(ctx context.Context, rows int) error {
	_, err := f.db.pool.Exec(ctx, "INSERT INTO docs (owner, body) SELECT n % 1000, repeat('x', 100) FROM generate_series(1, $1::int) n", rows)
	return err
}

func (f *forwarding) awaitDepth(ctx context.Context, depth int) error {
	return poll(ctx, func() (bool, error) {
		queues, err := client.ListQueues(ctx, f.queue, benchClient)
		return err == nil && queues[0].Depth == int64(depth), err
	})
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
