package hub

import (
	"context"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
)

// minReadBytes is the chunk that a subscriber starts with, and gets while memory is short.
const minReadBytes = 32 << 10

// catchUp is what a subscription remembers from one read of its own to the next.
type catchUp struct {
	// chunkBytes doubles with each read, so a client that never reads holds little.
	chunkBytes int
	// pass is the tail's first pass to begin after the last read.
	pass uint64
	// verifiedIn is the tail's epoch in which the source last vouched for the cursor, or 0.
	verifiedIn uint64
	// stuckSince is when the reads stopped getting anywhere.
	stuckSince time.Time
}

// join reports whether the subscription now follows the tail.
func (s *Subscription) join() bool {
	if s.matcher.MayJoin != nil && !s.matcher.MayJoin() {
		return false
	}
	if s.matcher.IsStale != nil && s.matcher.IsStale() {
		s.matcher = s.reader.Matcher()
	}
	joined := s.tail.join(s, s.cursor, s.catchUp.verifiedIn, s.catchUp.pass)
	if joined == nil {
		return false
	}
	s.enter(following)
	s.bookmark = joined
	return true
}

func (s *Subscription) joinOrRead() {
	if !s.join() {
		s.enter(reading)
	}
}

// checkTail reports whether the wait for the tail is over.
func (s *Subscription) checkTail() bool {
	// This comes first, so that a pass which ends after the attempt to join still wakes the subscriber.
	passEnded := s.tail.awaitPass(s, s.catchUp.pass)
	if s.join() {
		return true
	}
	if passEnded {
		s.enter(reading)
	}
	return passEnded
}

// nextChunkBytes sizes a subscriber's next read, and sets memory aside for it.
func (h *Hub) nextChunkBytes(last int, reserved *int) int {
	free := h.options.BufferBytes - int(h.catchUpBytes.Load())
	next := max(minReadBytes, min(2*last, maxReadBytes, free/8))
	// One chunk is being sent while the next is read.
	h.reserveChunk(reserved, 2*next)
	return next
}

func (h *Hub) reserveChunk(reserved *int, bytes int) {
	h.catchUpBytes.Add(int64(bytes - *reserved))
	*reserved = bytes
}

func (s *Subscription) beginChunk() *ownRead {
	s.catchUp.chunkBytes = s.hub.nextChunkBytes(s.catchUp.chunkBytes, &s.reservedBytes)
	after, maxBytes := s.cursor, s.catchUp.chunkBytes
	return s.hub.beginRead(s.visitor, queryCatchUp, s.wake, func(ctx context.Context) (driver.Batch, error) {
		s.watchdog.Begin()
		return s.reader.Read(ctx, after, maxBytes)
	})
}

// finishRead takes in the read under way, if it is done.
func (s *Subscription) finishRead() (done bool, err error) {
	read := s.read
	if !read.isDone() {
		return false, nil
	}
	if read.err != nil {
		return true, s.noteFailure(read.err)
	}

	moved := read.batch.End.Place != s.cursor.Place || read.epochOf(s.tail) != s.catchUp.verifiedIn
	s.out = append(s.out, read.batch.Events...)
	s.enter(s.noteRead(read))
	if read.batch.State == driver.Ahead {
		s.watchdog.End(errBehindCursor)
		return true, s.afterPatience(errBehindCursor)
	}
	s.watchdog.End(obstacle(read.batch, nil))
	s.catchUp.stuckSince = time.Time{}
	if s.state == behind {
		// The next chunk is read while the consumer writes this one.
		s.joinOrRead()
	} else if moved {
		// Asking for a pass only after progress keeps a join that fails from spinning.
		s.tail.follower.Wake()
	}
	return true, nil
}

// noteRead takes in what a read or a start says about the source, and returns the state that follows it.
func (s *Subscription) noteRead(read *ownRead) state {
	s.moveOver(read.batch)
	s.catchUp.pass, s.catchUp.verifiedIn = s.tail.nextPass(), read.epochOf(s.tail)
	if read.batch.FromLog {
		s.setTier(tierLog)
	} else {
		s.setTier(tierHistory)
	}
	switch read.batch.State {
	case driver.More:
		return behind
	case driver.Ahead:
		s.catchUp.verifiedIn = 0
	}
	return waiting
}

// noteFailure waits for the tail's next pass, which backs off while the database
// is away. It returns an error only if the stream must end.
func (s *Subscription) noteFailure(err error) error {
	if endsStream(err) {
		return err
	}
	s.hub.logFailedRead(err)
	s.watchdog.End(err)
	s.catchUp.pass, s.atTip = s.tail.nextPass(), false
	s.enter(waiting)
	if s.tail.isFailing() {
		// Subscribers sit out an outage, however long.
		s.catchUp.stuckSince = time.Time{}
		return nil
	}
	return s.afterPatience(describe(err))
}

// afterPatience returns the error once the reads have been stuck for [Options.Patience].
func (s *Subscription) afterPatience(err error) error {
	c := &s.catchUp
	if c.stuckSince.IsZero() {
		c.stuckSince = time.Now()
	}
	if time.Since(c.stuckSince) < s.hub.options.Patience {
		return nil
	}
	return err
}
