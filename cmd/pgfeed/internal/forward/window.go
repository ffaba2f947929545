package forward

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
)

const (
	// aheadTime is for how long the items that wait for their turn would keep the destination busy.
	aheadTime = 100 * time.Millisecond
	// These bound what is held. The server allows a watcher more.
	maxAheadItems, maxHeldItems = 16 << 10, 64 << 10
	maxHeldBatches              = 256
	maxHeldBytes                = 64 << 20
	// exclusiveSends is the size of a pull from an exclusive queue.
	exclusiveSends = 100
)

// window decides when to pull, and how much. It counts in sends. Beside those that may be under way, it allows
// as many as have lately been delivered. So a fast destination never waits for Postgres, and a slow one has no items lying idle.
type window struct {
	limits  destination.Limits
	inOrder bool
	changed chan struct{}

	mu sync.Mutex
	// held is what has been pulled and not settled, with the sends that are pausing.
	held holding
	// recent counts deliveries, and fades within aheadTime.
	recent  float64
	fadedAt time.Time
}

type holding struct{ sends, batches, items, bytes int }

// add takes 1 or -1 as its sign.
func (w *window) add(sign int, h holding) {
	w.mu.Lock()
	w.held = holding{w.held.sends + sign*h.sends, w.held.batches + sign*h.batches, w.held.items + sign*h.items, w.held.bytes + sign*h.bytes}
	w.mu.Unlock()
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *window) noteDelivered(sends int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fade()
	w.recent += float64(sends)
}

func (w *window) fade() {
	now := time.Now()
	w.recent *= math.Exp(-float64(now.Sub(w.fadedAt)) / float64(aheadTime))
	w.fadedAt = now
}

// await returns how many items to pull.
func (w *window) await(ctx context.Context) (int, error) {
	for ctx.Err() == nil {
		items, isFading := w.room()
		if items > 0 {
			return items, nil
		}
		var faded <-chan time.Time
		if isFading {
			faded = time.After(aheadTime)
		}
		select {
		case <-w.changed:
		case <-faded:
		case <-ctx.Done():
		}
	}
	return 0, context.Cause(ctx)
}

// room is 0 until it is worth a pull.
func (w *window) room() (items int, isFading bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fade()
	ahead := min(int(w.recent), maxAheadItems/w.limits.Batch)
	free := w.limits.Sends + ahead - w.held.sends
	switch {
	case w.inOrder && w.held.sends == 0:
		return exclusiveSends * w.limits.Batch, false
	case w.inOrder || w.held.batches >= maxHeldBatches || w.held.bytes >= maxHeldBytes || free < max(1, w.limits.Sends/16)+ahead/3:
		return 0, ahead > 0
	}
	return min(free*w.limits.Batch, maxHeldItems-w.held.items), false
}
