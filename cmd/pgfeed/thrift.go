package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

const (
	// spareLife is how long spare connections outlast the need for them.
	spareLife = 10 * time.Second
	// quietRate is more statements a second than the timers of an idle feed make.
	quietRate = 30
	// turnWait is about what a new connection would take.
	turnWait = 20 * time.Millisecond
)

// thrift has the statements of a quiet pool take turns, so that one connection serves them. Its timers would otherwise keep several open.
type thrift struct {
	statements *rate.Limiter
	// busyUntil is in Unix nanoseconds.
	busyUntil atomic.Int64
	turn      chan struct{}
}

func shrinkWhenIdle(config *pgxpool.Config) {
	config.ConnConfig.Tracer = &thrift{statements: rate.NewLimiter(quietRate, quietRate), turn: make(chan struct{}, 1)}
}

type hasTurn struct{}

func (t *thrift) TraceAcquireStart(ctx context.Context, pool *pgxpool.Pool, _ pgxpool.TraceAcquireStartData) context.Context {
	if !t.statements.Allow() {
		t.noteBusy()
	}
	if time.Now().UnixNano() < t.busyUntil.Load() {
		return ctx
	}
	waiting, cancel := context.WithTimeout(ctx, turnWait)
	defer cancel()
	select {
	case t.turn <- struct{}{}:
	case <-waiting.Done():
		return ctx
	}
	// The pool tells of a release before the connection is free, so this has to ask.
	for pool.Stat().AcquiredConns() > 0 && waiting.Err() == nil {
		pause.For(waiting, 100*time.Microsecond)
	}
	if waiting.Err() != nil {
		t.noteBusy()
	} else if pool.Stat().IdleConns() > 1 {
		closeSpares(ctx, pool)
	}
	return context.WithValue(ctx, hasTurn{}, true)
}

func (t *thrift) noteBusy() { t.busyUntil.Store(time.Now().Add(spareLife).UnixNano()) }

// closeSpares does what the pool's own limit on idle time cannot, since its checks shuffle the connections and so all get used.
func closeSpares(ctx context.Context, pool *pgxpool.Pool) {
	for i, conn := range pool.AcquireAllIdle(ctx) {
		if i == 0 {
			conn.Release()
		} else {
			pgtx.Close(conn.Hijack().PgConn())
		}
	}
}

func (t *thrift) TraceAcquireEnd(ctx context.Context, _ *pgxpool.Pool, _ pgxpool.TraceAcquireEndData) {
	if ctx.Value(hasTurn{}) != nil {
		<-t.turn
	}
}

// The pool finds its tracer only in one of queries.

func (*thrift) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (*thrift) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}
