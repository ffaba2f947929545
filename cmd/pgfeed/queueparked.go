package main

import (
	"context"
	"fmt"
	"os/signal"
	"syscall"

	"github.com/pgfeed/pgfeed/api/client"
)

type queueParkedCommand struct{ queueFlags }

func (c *queueParkedCommand) Run(ctx context.Context) error {
	signal.Ignore(syscall.SIGPIPE)
	for after := int64(0); ; {
		items, err := client.ParkedItems(ctx, c.URL, after, c.access)
		if err != nil || len(items) == 0 {
			return err
		}
		if err := listItems(items); err != nil {
			return ignoreInterrupt(ctx, err)
		}
		after = items[len(items)-1].ID
	}
}

type queueRetryCommand struct {
	queueFlags
	IDs []int64 `arg:"" optional:"" name:"id" help:"The items. The default is all that are parked."`
}

func (c *queueRetryCommand) Run(ctx context.Context) error {
	retried, err := client.RetryParked(ctx, c.URL, c.IDs, c.access)
	if err == nil {
		fmt.Println("retried", retried)
	}
	return err
}
