package main

import (
	"context"
	"errors"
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

type queueDiscardCommand struct {
	queueFlags
	IDs []int64 `arg:"" optional:"" name:"id" help:"The items."`
	All bool    `env:"-" help:"Discard all that are parked."`
}

func (c *queueDiscardCommand) Run(ctx context.Context) (err error) {
	var discarded int64
	switch {
	case c.All == (len(c.IDs) > 0):
		return errors.New("either name the items to discard, or give --all; `pgfeed queue parked` lists them")
	case c.All:
		discarded, err = client.DiscardAllParked(ctx, c.URL, c.access)
	default:
		discarded, err = client.DiscardParked(ctx, c.URL, c.IDs, c.access)
	}
	if err == nil {
		fmt.Println("discarded", discarded)
	}
	return err
}
