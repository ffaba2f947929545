// Package fanout serves one source to many subscribers.
//
// A [Hub] reads and encodes each row near the source's tip once, into a buffer
// that all subscribers share. A subscriber that is further back reads the
// database for itself until it has caught up. No subscriber has a queue of its
// own, so one that is slow costs no memory and delays no other.
package fanout

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/reader"
)

// Options configure a [Hub]. A field that is left zero takes its default.
type Options struct {
	// Wake is how the hub notices commits. Defaults to [listener.Auto].
	Wake listener.Mode
	// PollInterval is the pause between reads while no notifications can be
	// heard. A shorter one lowers latency and costs more queries. Defaults to 250 ms.
	PollInterval time.Duration
	// MaxSubscribers caps the subscriptions of all protocols together. Defaults to 10,000.
	MaxSubscribers int
	// MaxSubscribersPerVisitor caps the subscriptions that are made for one
	// visitor, as named by [WithVisitor]. By default there is no cap.
	MaxSubscribersPerVisitor int
	// Access has the rules for the subscriptions that are asked for with [WithClaims]. By default those get nothing.
	Access *Rules
	// History is the same source on a replica. If it is set, subscribers that
	// are behind read final events there, as far as it has them.
	History reader.Source
	// BufferBytes is the memory for recent events. With more, a client can be
	// slower, or away for longer, before it needs the database. Defaults to 64 MiB.
	BufferBytes int
	// CatchUpReads is how many subscribers may read for themselves at once. The
	// default leaves three of the pool's connections to the hub, and is at least 1.
	CatchUpReads int
	// QueryTimeout ends one read, which is then tried again. Defaults to 30 s.
	QueryTimeout time.Duration
	// Patience is how long a subscriber waits for a database that is behind its
	// cursor, or that fails its reads alone, before it is told to retry. Defaults to 30 s.
	Patience time.Duration
	// Heartbeat is the silence after which a subscriber gets "progress". One that
	// asked for progress=quiet waits five times as long. Defaults to 5 s.
	Heartbeat time.Duration
	// Logger hears of failures and stalls. Defaults to [slog.Default].
	Logger *slog.Logger
	// Metrics takes the hub's collectors. By default they are not registered.
	Metrics prometheus.Registerer
}

// Hub hands out subscriptions to one source. It is safe for concurrent use.
type Hub hub.Hub

func (h *Hub) inner() *hub.Hub { return (*hub.Hub)(h) }

// New returns a hub, which serves while [Hub.Run] runs. The pool is the
// source's; the hub makes one more connection like its own to listen on, and a source may make one for each tail.
func New(pool *pgxpool.Pool, source reader.Source, options Options) *Hub {
	return (*Hub)(hub.New(pool, source.(driver.Source), hub.Options(options)))
}

// Run serves until ctx ends, and then ends every subscription with
// [reader.CodeShuttingDown] and returns nil. A hub runs only once.
func (h *Hub) Run(ctx context.Context) error { return h.inner().Run(ctx) }

// Subscribe starts a subscription. Whatever is committed after it returns reaches the
// subscription. Ctx bounds this call alone. Its errors are a [*reader.Error] or ctx's.
func (h *Hub) Subscribe(ctx context.Context, request reader.Request) (*Subscription, error) {
	inner, err := h.inner().Subscribe(ctx, params.Values(request))
	if err != nil {
		return nil, err
	}
	return &Subscription{inner: inner}, nil
}

// Status is where a hub and its source stand.
type Status struct {
	reader.Status
	Wake listener.Mode
	// Stall, unless it is nil, says why the hub cannot deliver although the database answers.
	Stall *reader.Error
	// HasLag is false for a chain whose head's time is not known, and which may therefore be any way behind.
	HasLag bool
}

// Lag is the age of the source's head, or 0 if it has no time.
func (s Status) Lag() time.Duration { return hub.Status(s).Lag() }

// Status asks the database, so it also tells whether the hub can serve. Calls
// that overlap share one query. Its errors are a [*reader.Error] or ctx's.
func (h *Hub) Status(ctx context.Context) (Status, error) {
	status, err := h.inner().Status(ctx)
	return Status(status), err
}
