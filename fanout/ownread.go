package fanout

import (
	"context"
	"runtime"
	"time"

	"github.com/pgfeed/pgfeed/reader"
)

// ownRead is a query that runs for one subscriber, beside its goroutine, so
// that heartbeats go on and one chunk is read while the last is sent.
type ownRead struct {
	// done closes when batch and err are set.
	done  chan struct{}
	batch reader.Batch
	err   error
	// These are the tails' epochs as the query began.
	headEpoch, finalEpoch uint64
	// abandon gives up the wait for a turn. A query that has begun runs to its
	// end, because cancelling it would cost the pool a connection.
	abandon context.CancelFunc
}

func (r *ownRead) epochOf(t *tail) uint64 {
	if t.reversible {
		return r.headEpoch
	}
	return r.finalEpoch
}

func (h *Hub) beginRead(visitor string, kind queryKind, query func(context.Context) (reader.Batch, error)) *ownRead {
	waiting, abandon := context.WithCancel(h.life)
	read := &ownRead{done: make(chan struct{}), abandon: abandon}
	begun := h.spawn(func() {
		if read.err = h.turns.take(waiting, visitor, kind == queryStart); read.err != nil {
			close(read.done)
			return
		}
		defer h.turns.give()
		began := time.Now()
		read.headEpoch, read.finalEpoch = h.headTail.currentEpoch(), h.finalTail.currentEpoch()
		read.batch, read.err = h.query(h.life, kind, query)
		events := len(read.batch.Events)
		close(read.done)
		h.leaveRoomForLive(events, time.Since(began))
	})
	if !begun {
		read.err = errShuttingDown
		close(read.done)
	}
	return read
}

// leaveRoomForLive keeps a turn idle for a while when replays queue for turns
// and somebody is live, since replays would otherwise take every core. It lets
// one read run for every two cores.
func (h *Hub) leaveRoomForLive(events int, took time.Duration) {
	// A read that is short of events, or long in time, was not bound by the processor.
	const bulkEvents, longestRest = 16, 100 * time.Millisecond
	if events < bulkEvents || !h.turns.contended() || !h.headTail.hasSeats() && !h.finalTail.hasSeats() {
		return
	}
	rest := took*time.Duration(2*h.options.CatchUpReads)/time.Duration(runtime.GOMAXPROCS(0)) - took
	select {
	case <-time.After(min(rest, longestRest)):
	case <-h.life.Done():
	}
}

// query bounds and measures one call of a reader.
func (h *Hub) query(ctx context.Context, kind queryKind, query func(context.Context) (reader.Batch, error)) (reader.Batch, error) {
	ctx, cancel := context.WithTimeout(ctx, h.options.QueryTimeout)
	defer cancel()
	began := time.Now()
	batch, err := query(ctx)
	h.metrics.observeQuery(kind, time.Since(began), batch, err)
	return batch, err
}
