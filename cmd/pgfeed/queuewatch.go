package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/lease"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
)

type queueWatchCommand struct {
	queueFlags
	Batch count `default:"100" help:"The most items in one pull."`
}

func (c *queueWatchCommand) Run(ctx context.Context) error {
	signal.Ignore(syscall.SIGPIPE)
	out := newOutput(os.Stdout)
	printing, release := pause.Grace(ctx, readerGrace)
	defer release()
	for batch, err := range client.Watch(ctx, c.URL, int(c.Batch), c.access) {
		if err != nil {
			return ignoreInterrupt(ctx, err)
		}
		leaseErr, err := printWhileExtending(printing, out, batch)
		if err != nil {
			_ = batch.GiveBack() // If it fails, the items come again all the same.
			return ignoreInterrupt(ctx, err)
		}
		if leaseErr == nil {
			leaseErr = batch.Ack()
		}
		if leaseErr != nil {
			fmt.Fprintf(os.Stderr, "pgfeed: %v; those items may come again\n", leaseErr)
		}
	}
	return nil
}

// printWhileExtending keeps a batch's lease until its items have been read. If
// the lease is lost it prints no more of them, since another worker may have them.
func printWhileExtending(ctx context.Context, out output, batch *client.Batch) (leaseErr, err error) {
	leased, stop := lease.Keep(ctx, batch.Lease, batch.Extend)
	printed := make(chan error, 1)
	go func() { printed <- printItems(leased, out, batch.Items) }()
	select {
	case err = <-printed:
	case <-ctx.Done():
		// Nothing interrupts a write to standard output, so the exit that follows ends it.
		return stop(), ctx.Err()
	}
	if leaseErr = stop(); leaseErr != nil && errors.Is(err, context.Canceled) {
		err = nil
	}
	return leaseErr, err
}

// printItems returns nil once the reader has taken every item. The last goes
// out alone, after the rest have been read: a reader such as head takes more
// than it uses, but comes back only when it has used it all.
func printItems(ctx context.Context, out output, items []client.Item) error {
	// This much fits into an empty pipe, so a stop leaves no half line in it.
	const pipeBytes = 64 << 10
	var lines []byte
	for i, item := range items {
		lines = append(append(lines, item.JSON...), '\n')
		if i+2 < len(items) && len(lines)+len(items[i+1].JSON) < pipeBytes {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := out.Write(lines); err != nil {
			return err
		}
		if err := out.awaitRead(ctx); err != nil {
			return err
		}
		lines = lines[:0]
	}
	return nil
}
