package hub

import (
	"context"
	"runtime"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/lib/turns"
)

// ownRead is a query that runs for one subscriber on a goroutine of its own, so
// that heartbeats go on and one chunk is read while the last is sent.
type ownRead struct {
	// done closes when batch and err are set.
	done  chan struct{}
	batch driver.Batch
	err   error
	// askedAt is when the wait for a turn began.
	askedAt time.Time
	// epoch is the last that any tail had begun as the query began.
	epoch uint64
	// ticket can be withdrawn, and done then never closes. A query that has begun runs to its
	// end, because cancelling it would cost the pool a connection.
	ticket *turns.Ticket
}

// epochOf returns a tail's present epoch if the query began within it, and else 0.
func (r *ownRead) epochOf(t *tail) uint64 {
	if epoch := t.currentEpoch(); epoch <= r.epoch {
		return epoch
	}
	return 0
}

func (r *ownRead) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// beginRead runs a query once its visitor's turn has come, and then calls onDone, unless that is nil.
func (h *Hub) beginRead(visitor string, kind queryKind, onDone func(), query func(context.Context) (driver.Batch, error)) *ownRead {
	read := &ownRead{done: make(chan struct{}), askedAt: time.Now()}
	run := func(give func()) {
		began := time.Now()
		read.epoch = h.epochs.Load()
		read.batch, read.err = h.query(h.life, kind, query)

		ended := time.Now()
		paused := h.pauseForLive(len(read.batch.Events), ended.Sub(began))
		if paused <= 0 {
			give()
		}
		if close(read.done); onDone != nil {
			onDone()
		}
		if paused > 0 {
			pause.For(h.life, paused-time.Since(ended))
			give()
		}
	}
	read.ticket = h.turns.Ask(visitor, kind == queryStart, func(give func()) {
		if !h.spawn(func() { run(give) }) {
			read.err = ErrShuttingDown
			close(read.done)
			give()
		}
	})
	return read
}

// pauseForLive says how long a turn should stay idle after a read. When replays queue for turns they
// would take every core. At the most restraint, only one read runs for every two cores.
func (h *Hub) pauseForLive(events int, took time.Duration) time.Duration {
	// A read that is short of events, or long in time, was not bound by the processor.
	const bulkEvents, longestPause = 16, 100 * time.Millisecond
	if events < bulkEvents || !h.turns.IsContended() {
		return 0
	}
	most := min(longestPause, took*time.Duration(2*h.options.CatchUpReads)/time.Duration(runtime.GOMAXPROCS(0))-took)
	return time.Duration(h.pacer.restraintAt(time.Now()) * float64(most))
}

// query bounds and measures one call of a reader.
func (h *Hub) query(ctx context.Context, kind queryKind, query func(context.Context) (driver.Batch, error)) (driver.Batch, error) {
	ctx, cancel := context.WithTimeout(ctx, h.options.QueryTimeout)
	defer cancel()
	began := time.Now()
	batch, err := query(ctx)
	h.metrics.observeQuery(kind, time.Since(began), batch, err)
	return batch, err
}

// awaitRead runs a query that a caller is waiting for. Its errors are a [*reader.Error] or ctx's.
func (h *Hub) awaitRead(ctx context.Context, kind queryKind, query func(context.Context) (driver.Batch, error)) (*ownRead, error) {
	read := h.beginRead(visitorOf(ctx), kind, nil, query)
	defer h.turns.Withdraw(read.ticket)
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(h.options.QueryTimeout):
		// The reads that have the turns are getting no answer either.
		return nil, describe(context.DeadlineExceeded)
	case <-read.done:
		return read, h.forClient(read.err)
	}
}

// inTurn is [Hub.awaitRead] for what a start asks the database beside events.
func inTurn[T any](ctx context.Context, h *Hub, ask func(context.Context) (T, error)) (T, error) {
	var answer, none T
	_, err := h.awaitRead(ctx, queryStart, func(ctx context.Context) (_ driver.Batch, err error) {
		answer, err = ask(ctx)
		return driver.Batch{}, err
	})
	if err != nil {
		// The query may still be running.
		return none, err
	}
	return answer, nil
}
