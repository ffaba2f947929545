package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/pgfeed/pgfeed/api/client"
)

type queueCommands struct {
	Create  queueCreateCommand  `cmd:"" help:"Make a queue, and print its id. A URL that names none makes an anonymous one."`
	List    queueListCommand    `cmd:"" help:"Describe the queues, or the one that the URL names."`
	Show    queueShowCommand    `cmd:"" help:"Print a queue's status, with its filter and settings, as JSON."`
	Update  queueUpdateCommand  `cmd:"" help:"Replace the filters and settings that the URL's query string names, or add and remove a filter's values."`
	Resume  queueResumeCommand  `cmd:"" help:"Restart a queue that has lost its position, from the start in the URL's query string, such as from=next."`
	Delete  queueDeleteCommand  `cmd:"" help:"Remove a queue with all its items."`
	Peek    queuePeekCommand    `cmd:"" help:"Print a queue's first items as JSON lines, and leave them there."`
	Parked  queueParkedCommand  `cmd:"" help:"Print a queue's parked items as JSON lines, each with its reason."`
	Retry   queueRetryCommand   `cmd:"" help:"Put parked items at the end of their queue."`
	Discard queueDiscardCommand `cmd:"" help:"Delete parked items."`
	Watch   queueWatchCommand   `cmd:"" help:"Print a queue's items as JSON lines, and ack them once they have been read."`
	Forward queueForwardCommand `cmd:"" help:"Deliver a queue's items to a webhook, Kafka or NATS JetStream."`
}

type queueFlags struct {
	URL        string    `arg:"" help:"The queue, such as http://127.0.0.1:8080/wax/_queue/deposits. To make one, add its subscription as a query string."`
	QueueToken tokenFlag `aliases:"token" help:"The server's token for queues, or @FILE."`

	access client.Options
}

// AfterApply is called by the parser.
func (f *queueFlags) AfterApply() (err error) {
	f.access, err = f.QueueToken.options()
	f.access.OnRetry = reportRetry
	return err
}

type queueCreateCommand struct {
	queueFlags
	filterFlags
	ExistOK bool `name:"exist-ok" help:"Succeed if the queue exists with this filter and these settings."`
}

func (c *queueCreateCommand) Run(ctx context.Context) (err error) {
	options := c.access
	if options.Request, err = c.request(); err != nil {
		return err
	}
	id, err := client.CreateQueue(ctx, c.URL, options)
	if refusal, _ := errors.AsType[*client.Error](err); refusal != nil && refusal.Same && c.ExistOK {
		return nil
	}
	if err == nil {
		fmt.Println(id)
	}
	return err
}

type queueUpdateCommand struct {
	queueFlags
	filterFlags
	Unset  []string `placeholder:"NAME" env:"-" help:"Remove a filter, or give a setting its default."`
	Add    []string `placeholder:"NAME=VALUE" sep:"none" env:"-" help:"Add values to a filter's list: some with commas between them, or those in @FILE."`
	Remove []string `placeholder:"NAME=VALUE" sep:"none" env:"-" help:"Remove values from a filter's list, in the same way."`
}

func (c *queueUpdateCommand) Run(ctx context.Context) (err error) {
	options := c.access
	if options.Request, err = c.request(); err != nil {
		return err
	}
	if options.Add, err = readLists("--add", c.Add, valuesOrFile); err != nil {
		return err
	}
	if options.Remove, err = readLists("--remove", c.Remove, valuesOrFile); err != nil {
		return err
	}
	for _, name := range c.Unset {
		options.Request[strings.TrimSpace(name)] = nil
	}
	return printStatus(client.UpdateQueue(ctx, c.URL, options))
}

type queueResumeCommand struct{ queueFlags }

func (c *queueResumeCommand) Run(ctx context.Context) error {
	return printStatus(client.ResumeQueue(ctx, c.URL, c.access))
}

type queueShowCommand struct{ queueFlags }

func (c *queueShowCommand) Run(ctx context.Context) error {
	queues, err := client.ListQueues(ctx, c.URL, c.access)
	for i := 0; err == nil && i < len(queues); i++ {
		err = printStatus(queues[i], nil)
	}
	return err
}

func printStatus(status client.QueueStatus, err error) error {
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(status)
}

type queueListCommand struct{ queueFlags }

func (c *queueListCommand) Run(ctx context.Context) error {
	queues, err := client.ListQueues(ctx, c.URL, c.access)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ID\tDEPTH\tLEASES\tPARKED\tWATCHERS\tOLDEST\tLAG\tSTATE")
	for _, q := range queues {
		age := time.Duration(q.OldestAge) * time.Second
		_, _ = fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%s\t%d\t%s\n", q.ID, q.Depth, q.Leases, q.Parked, q.Watchers, age, q.Lag, queueState(q))
	}
	return table.Flush()
}

func queueState(q client.QueueStatus) string {
	switch {
	case q.Error != nil && q.Stalled:
		return "stalled: " + q.Error.Message
	case q.Error != nil:
		return q.Error.Error()
	case q.Full:
		return "full"
	}
	if q.Delayed > 0 {
		return fmt.Sprintf("filling; %d delayed", q.Delayed)
	}
	return "filling"
}

type queueDeleteCommand struct{ queueFlags }

func (c *queueDeleteCommand) Run(ctx context.Context) error {
	return client.DeleteQueue(ctx, c.URL, c.access)
}

type queuePeekCommand struct {
	queueFlags
	Limit count `default:"10" help:"The most items to print."`
}

func (c *queuePeekCommand) Run(ctx context.Context) error {
	signal.Ignore(syscall.SIGPIPE)
	items, err := client.PeekQueue(ctx, c.URL, int(c.Limit), c.access)
	if err != nil {
		return err
	}
	return ignoreInterrupt(ctx, listItems(items))
}

func listItems(items []client.Item) error {
	for _, item := range items {
		if _, err := fmt.Printf("%s\n", item.JSON); err != nil {
			return err
		}
	}
	return nil
}
