package hub

import (
	"github.com/pgfeed/pgfeed/reader"
)

// takeFromTail adds what the tail's buffer has for a following subscription, and reports whether that was anything.
func (s *Subscription) takeFromTail() (advanced bool) {
	// Most visits take one batch, so this list can stay on the stack.
	var room [4]*batch
	taken, kept := s.tail.take(s.bookmark, room[:0], s.awaited())
	for _, b := range taken.batches {
		s.out = b.appendMatches(s.out, s.matcher, taken.skip)
		taken.skip = 0
	}
	if present := s.matcher.Present; present != nil {
		messages, end, ok := present(s.cursor, taken.end, s.out)
		if !ok {
			s.forgetLastMessages()
			s.atTip = false
			s.enter(reading)
			return true
		}
		s.out, taken.end = messages, end
	}

	s.moveTo(taken.end)
	if !kept {
		s.progress.toldLive, s.atTip = false, false
		s.enter(behind)
		s.setTier(tierLog)
		return true
	}
	s.head, s.atTip = taken.head, taken.atTip
	if s.syncs != nil {
		s.syncs.seenPass = taken.pass
	}
	if len(s.out) > 0 && len(taken.batches) > 0 {
		s.committedAt = taken.batches[0].committedAt
	}
	return len(taken.batches) > 0
}

// portion is what a subscriber gets from one visit to the buffer.
type portion struct {
	batches []*batch
	// skip counts the events of the first batch that the subscriber has had.
	skip  int
	end   reader.Cursor
	head  int64
	atTip bool
	// pass is the last that has found all that was committed, if the portion has all of it, and otherwise 0.
	pass uint64
}

// take moves a bookmark on. If the buffer has left it behind, it reports false,
// and the portion holds only the cursor to go on from. If there is nothing to
// take, the subscriber will also be woken for what it awaits.
func (t *tail) take(b *bookmark, batches []*batch, awaited milestones) (taken portion, kept bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if b.evicted || b.due && b.offset.batch < t.buffer.first {
		return portion{end: *b.resume}, false
	}

	taken = portion{batches: batches, skip: b.offset.skip, end: t.buffer.end, head: t.head, atTip: t.atTip && t.ended >= b.firstPass, pass: t.current}
	if !b.due {
		t.bookmarks.await(b, awaited)
		return taken, true
	}
	b.due = false
	bytes := 0
	for i, next := range t.buffer.batches[b.offset.batch-t.buffer.first:] {
		bytes += next.bytes
		if bytes > maxReadBytes && i > 0 {
			b.makeDue(offset{batch: b.offset.batch + uint64(i)}, next.start)
			taken.end, taken.atTip, taken.pass = *next.start, false, 0
			break
		}
		taken.batches = append(taken.batches, next)
	}
	return taken, true
}

// join gives a subscriber a bookmark if the buffer continues its cursor, which the
// source must have verified in this epoch: after a restore, a place can mean another event.
//
// A tail with forks must also have settled in the given pass or a later one.
// Otherwise it may not know of a fork that the subscriber has, and would send orphans.
func (t *tail) join(s *Subscription, cursor reader.Cursor, epoch, pass uint64) *bookmark {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.running || t.epoch != epoch || t.reversible && t.settled < pass {
		return nil
	}
	at, found := t.buffer.locate(cursor, t.reversible)
	if !found {
		return nil
	}
	joined := &bookmark{subscription: s}
	if !s.atTip && t.ended < pass {
		joined.firstPass = pass
		t.follower.Wake()
	}
	if at.batch < t.buffer.next() {
		joined.makeDue(at, new(cursor))
	}
	t.bookmarks.add(joined)
	return joined
}

func (t *tail) leave(b *bookmark) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.bookmarks.remove(b)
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

// awaitPass reports whether a pass has ended. If it has not, the subscriber is woken when the next one does.
func (t *tail) awaitPass(s *Subscription, pass uint64) (hasEnded bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended < pass {
		t.awaitingPass[s] = struct{}{}
	}
	return t.ended >= pass
}

func (t *tail) stopAwaitingPass(s *Subscription) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.awaitingPass, s)
}

func (t *tail) isFailing() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failing
}
