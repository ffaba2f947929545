package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
)

type queueCommands struct {
	Create queueCreateCommand `cmd:"" help:"Make a queue, and print its id. A URL that names none makes an anonymous one."`
	List   queueListCommand   `cmd:"" help:"Describe the queues, or the one that the URL names."`
	Delete queueDeleteCommand `cmd:"" help:"Remove a queue with all its items."`
	Watch  queueWatchCommand  `cmd:"" help:"Print a queue's items as JSON lines, and ack them."`
}

type queueFlags struct {
	URL        string `arg:"" help:"The queue, such as http://127.0.0.1:8080/wax/_queue/deposits. To make one, add its subscription as a query string."`
	QueueToken secret `aliases:"token" help:"The server's token for queues, or @FILE."`
}

func (f queueFlags) options() client.Options {
	return client.Options{Token: string(f.QueueToken), OnRetry: reportRetry}
}

type queueCreateCommand struct{ queueFlags }

func (c *queueCreateCommand) Run(ctx context.Context) error {
	id, err := client.CreateQueue(ctx, c.URL, c.options())
	if err == nil {
		fmt.Println(id)
	}
	return err
}

type queueListCommand struct{ queueFlags }

func (c *queueListCommand) Run(ctx context.Context) error {
	queues, err := client.ListQueues(ctx, c.URL, c.options())
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ID\tDEPTH\tLEASES\tPARKED\tWATCHERS\tOLDEST\tLAG\tSTATE")
	for _, q := range queues {
		state, age := "filling", time.Duration(q.OldestAge)*time.Second
		if q.Error != nil {
			state = q.Error.Error()
		} else if q.Full {
			state = "full"
		}
		_, _ = fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%s\t%d\t%s\n", q.ID, q.Depth, q.Leases, q.Parked, q.Watchers, age, q.Lag, state)
	}
	return table.Flush()
}

type queueDeleteCommand struct{ queueFlags }

func (c *queueDeleteCommand) Run(ctx context.Context) error {
	return client.DeleteQueue(ctx, c.URL, c.options())
}

type queueWatchCommand struct {
	queueFlags
	Batch count `default:"100" help:"The most items in one pull."`
}

func (c *queueWatchCommand) Run(ctx context.Context) error {
	signal.Ignore(syscall.SIGPIPE)
	for batch, err := range client.Watch(ctx, c.URL, int(c.Batch), c.options()) {
		if err != nil {
			return ignoreInterrupt(ctx, err)
		}
		for _, item := range batch.Items {
			if _, err := fmt.Printf("%s\n", item.JSON); err != nil {
				return ignoreInterrupt(ctx, err)
			}
		}
		if err := batch.Ack(); err != nil && ctx.Err() == nil {
			fmt.Fprintf(os.Stderr, "pgfeed: %v; those items may come again\n", err)
		}
	}
	return nil
}
