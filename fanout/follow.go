package fanout

import (
	"context"
	"time"

	"github.com/pgfeed/pgfeed/reader"
)

// follow takes what the tail's buffer has for a seated subscription, or waits.
func (s *Subscription) follow(ctx context.Context) error {
	taken, seated := s.tail.take(s.seat, s.batches[:0], s.unfinal.lowest())
	s.moveTo(taken.end)
	if !seated {
		s.seat, s.toldLive, s.atTip = nil, false, false
		s.catchUp = catchUp{}
		s.setTier(tierLog)
		return nil
	}
	s.status, s.atTip = taken.status, taken.atTip

	for _, b := range taken.batches {
		s.out = b.appendMatches(s.out, s.filter, taken.skip, &s.scratch)
		taken.skip = 0
	}
	if len(s.out) > 0 {
		s.wokeAt = taken.batches[0].wokeAt
	}
	clear(taken.batches)
	s.batches = taken.batches
	if len(taken.batches) > 0 || s.progressDue() {
		return nil
	}
	_, err := s.wait(ctx, nil)
	return err
}

// helping is what a seat gets from one visit to the buffer.
type helping struct {
	batches []*batch
	// skip counts the events of the first batch that the subscriber has had.
	skip   int
	end    reader.Cursor
	status reader.Status
	atTip  bool
}

// take moves a seat on. If the buffer has left it behind, the seat is given up
// and the helping holds only the cursor to go on from. Otherwise the seat will
// be woken once awaitedFinal, unless that is 0, is final.
func (t *tail) take(s *seat, batches []*batch, awaitedFinal int64) (taken helping, seated bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.expelled || s.due && s.spot.batch < t.buffer.first {
		t.seats.remove(s)
		return helping{end: *s.resume}, false
	}

	taken = helping{batches: batches, skip: s.spot.skip, end: t.buffer.end, status: t.status, atTip: t.atTip}
	if !s.due {
		if awaitedFinal > finalAt(taken.end) {
			t.seats.awaitingFinal[s] = awaitedFinal
		}
		return taken, true
	}
	s.due = false
	bytes := 0
	for i, b := range t.buffer.batches[s.spot.batch-t.buffer.first:] {
		if bytes += b.bytes; bytes > maxReadBytes && i > 0 {
			s.makeDue(spot{batch: s.spot.batch + uint64(i)}, b.start)
			taken.end, taken.atTip = *b.start, false
			break
		}
		taken.batches = append(taken.batches, b)
	}
	return taken, true
}

// join seats a subscriber if the buffer continues its cursor, which the source
// must have verified in this epoch: after a restore, a place can mean another event.
//
// A tail with forks must also have settled in the given pass or a later one.
// Else it may not know of a fork that the subscriber has, and would send orphans.
func (t *tail) join(filter reader.Filter, wake bell, cursor reader.Cursor, epoch, pass uint64) *seat {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.running || t.epoch != epoch || t.reversible && t.settled < pass {
		return nil
	}
	at, found := t.buffer.locate(cursor, t.reversible)
	if !found {
		return nil
	}
	joined := &seat{keys: filter.Keys, wake: wake}
	if at.batch < t.buffer.next() {
		joined.makeDue(at, &cursor)
	}
	t.seats.add(joined)
	return joined
}

func (t *tail) leave(s *seat) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seats.remove(s)
}

func (t *tail) currentEpoch() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.epoch
}

// nextPass is the number of the first pass to begin after now.
func (t *tail) nextPass() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.begun + 1
}

// awaitPass returns nil if the pass has ended, and else a channel that closes
// when the next one does.
func (t *tail) awaitPass(pass uint64) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended >= pass {
		return nil
	}
	if t.passEnded == nil {
		t.passEnded = make(chan struct{})
	}
	return t.passEnded
}

func (t *tail) hasSeats() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.seats.all) > 0
}

func (t *tail) isFailing() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failing
}

// observeWrite runs when a subscriber comes back for more, having written the last.
func (s *Subscription) observeWrite() {
	if !s.wokeAt.IsZero() {
		s.hub.metrics.wakeToWrite.Observe(time.Since(s.wokeAt).Seconds())
		s.wokeAt = time.Time{}
	}
}
