package hub

import (
	"context"
	"math"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/params"
)

// MaxSyncs is how many answers to [Subscription.Sync] may be outstanding.
const MaxSyncs = 1024

// ErrManySyncs refuses one more.
var ErrManySyncs = params.BadRequest("sync", "more than %d are waiting for their answers", MaxSyncs)

// syncs are the answers that wait for a subscription to catch up, under its mutex.
type syncs struct {
	// waiting are in the order in which they were asked for. The first located of them know what they wait for.
	waiting []awaitedSync
	located int
	// isLocating says that a goroutine is finding that out for the rest.
	isLocating bool
	// seenPass is the tail's last pass of which the subscription has had everything.
	seenPass uint64
}

// awaitedSync is due once the subscription has had a pass, or has got beyond a position.
type awaitedSync struct {
	answer *driver.Event
	pass   uint64
	head   int64
}

// Sync has a message follow all that had been committed when it was called, whether or not any of that is for the subscription.
func (s *Subscription) Sync(answer *driver.Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.syncs == nil {
		s.syncs = &syncs{}
	}
	if len(s.syncs.waiting) >= MaxSyncs {
		return ErrManySyncs
	}
	s.syncs.waiting = append(s.syncs.waiting, awaitedSync{answer: answer})
	if !s.syncs.isLocating {
		s.syncs.isLocating = s.hub.spawn(s.locateSyncs)
	}
	return nil
}

// locateSyncs outlasts an outage, as the subscription does.
func (s *Subscription) locateSyncs() {
	// This keeps a client that asks in a loop from keeping the database busy.
	const rest, restAfterFailure = 2 * time.Millisecond, 250 * time.Millisecond
	for count := s.countUnlocated(); count > 0; count = s.countUnlocated() {
		head, err := s.hub.settledHead()
		wait := restAfterFailure
		if err == nil {
			s.locate(count, head)
			wait = rest
		}
		if !pause.For(s.hub.life, wait) {
			return
		}
	}
}

// countUnlocated ends the work if it finds none.
func (s *Subscription) countUnlocated() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := len(s.syncs.waiting) - s.syncs.located
	if s.syncs.isLocating = count > 0 && s.state != ended; !s.syncs.isLocating {
		return 0
	}
	return count
}

// settledHead returns a position that is never reached for a source whose reads find all that has been committed.
func (h *Hub) settledHead() (int64, error) {
	settler, ok := h.source.(driver.Settler)
	if !ok {
		return math.MaxInt64, nil
	}
	ctx, cancel := context.WithTimeout(h.life, h.options.QueryTimeout)
	defer cancel()
	return settler.SettledHead(ctx)
}

func (s *Subscription) locate(count int, head int64) {
	s.mu.Lock()
	y, pass := s.syncs, s.tail.nextPass()
	for ; count > 0; count, y.located = count-1, y.located+1 {
		y.waiting[y.located].pass, y.waiting[y.located].head = pass, head
	}
	s.mu.Unlock()
	s.tail.follower.Wake()
	s.wake()
}

// awaitedPass returns 0 if no answer waits for one.
func (y *syncs) awaitedPass() uint64 {
	if y == nil || y.located == 0 {
		return 0
	}
	return y.waiting[0].pass
}

func (s *Subscription) appendSynced() {
	y := s.syncs
	for y.awaitedPass() != 0 && (y.seenPass >= y.waiting[0].pass || s.cursor.WholeBlock() > y.waiting[0].head) {
		s.out = append(s.out, y.waiting[0].answer)
		y.waiting, y.located = y.waiting[1:], y.located-1
	}
}
