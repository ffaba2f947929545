package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// openFeed is a feed with its databases.
type openFeed struct {
	*feed
	metrics prometheus.Registerer
	pools   []*pgxpool.Pool
	hub     *fanout.Hub
	// store is nil while queues are off.
	store *queue.Store
	// forwarders has a [forwarderStatus] under the name of each queue that is forwarded.
	forwarders sync.Map
}

func (o *openFeed) open(ctx context.Context) error {
	if err := o.openHub(ctx); err != nil || o.Queues.QueueToken == nil && len(o.queues) == 0 {
		return err
	}
	// Queues have a pool of their own, so that workers never hold up the streams.
	pool, err := connect(ctx, cmp.Or(o.Queues.StateURL, o.DatabaseURL), int(o.Queues.QueueConnections))
	if err != nil {
		return fmt.Errorf("queues: %w", err)
	}
	options := o.queueOptions()
	options.Logger, options.Metrics, options.Forwarder = o.logger, o.metrics, o.forwarderOf
	o.pools, o.store = append(o.pools, pool), queue.New(pool, o.hub, options)
	return nil
}

type forwarderStatus = func() *reader.ForwarderStatus

func (o *openFeed) forwarderOf(queue string) *reader.ForwarderStatus {
	if status, isForwarded := o.forwarders.Load(queue); isForwarded {
		return status.(forwarderStatus)()
	}
	return nil
}

func (c *feedConfig) queueOptions() queue.Options {
	return queue.Options{Feed: c.name(), MaxQueues: int(c.Queues.MaxQueues), MaxDepth: int64(c.Queues.MaxQueueDepth), MaxBatch: int(c.Queues.MaxBatch)}
}

func (o *openFeed) openHub(ctx context.Context) error {
	kind, limits := sources[o.Source], o.Limits
	pool, err := connect(ctx, o.DatabaseURL, int(limits.CatchUpReads)+hub.ReservedConnections)
	if err != nil {
		return err
	}
	o.pools = append(o.pools, pool)
	source := kind.open(pool, o.sourceFlags, &o.serveFlags)
	if err := o.awaitSource(ctx, source); err != nil {
		return err
	}

	options := fanout.Options{
		Access:                   o.rules,
		Wake:                     o.Wake,
		PollInterval:             time.Duration(o.PollInterval),
		MaxSubscribers:           int(limits.MaxSubscribers),
		MaxSubscribersPerVisitor: int(limits.MaxSubscribersPerAddress),
		BufferBytes:              int(limits.Buffer),
		CatchUpReads:             int(limits.CatchUpReads),
		QueryTimeout:             time.Duration(limits.QueryTimeout),
		Patience:                 time.Duration(limits.CursorWait),
		Logger:                   o.logger,
		Metrics:                  o.metrics,
	}
	if o.HistoryURL != "" {
		replica, err := connectReplica(ctx, o.HistoryURL, int(limits.CatchUpReads))
		if err != nil {
			return fmt.Errorf("--history-url: %w", err)
		}
		o.pools, options.History = append(o.pools, replica), kind.open(replica, o.sourceFlags, &o.serveFlags)
	}
	o.hub = fanout.New(pool, source, options)
	return nil
}

// awaitSource fails at once over what somebody must mend, but sits out a lock or a slow answer for a while.
func (o *openFeed) awaitSource(ctx context.Context, source reader.Source) error {
	const patience = time.Minute
	_, err := backoff.Retry(ctx, func() (reader.Status, error) {
		checking, cancel := context.WithTimeout(ctx, time.Duration(o.Limits.QueryTimeout))
		defer cancel()
		status, err := source.Status(checking)
		if err != nil && reader.Classify(err) != reader.Transient {
			return status, backoff.Permanent(err)
		}
		// The source itself knows that it only has to wait, which clients and /readyz can then be told.
		if _, isCoded := errors.AsType[*reader.Error](err); isCoded {
			o.logger.Warn("the source is not ready", "error", err)
			return status, nil
		}
		return status, err
	}, backoff.WithMaxElapsedTime(patience), backoff.WithNotify(func(err error, _ time.Duration) {
		o.logger.Warn("waiting for the database", "error", err)
	}))
	return err
}

func (o *openFeed) closePools() {
	for _, pool := range o.pools {
		pgtx.ClosePool(pool)
	}
}
