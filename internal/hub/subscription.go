package hub

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/watchdog"
	"github.com/pgfeed/pgfeed/reader"
)

// Subscription is one client's stream. One goroutine at a time may take its
// messages, and any may close it.
//
// It has no goroutine and no timer. It advances only while its consumer asks
// for messages, and the hub wakes that consumer when asking is worthwhile.
type Subscription struct {
	hub     *Hub
	tail    *tail
	reader  driver.Reader
	matcher driver.Matcher
	visitor string
	seal    string
	// asked is its query before any grant, and basis that of its admission.
	asked *driver.Query
	basis [16]byte
	// slot is set if the subscription gives it back on closing.
	slot *Slot

	// These are the consumer's callbacks, or nil before it has asked for them.
	onWake, onReady atomic.Pointer[func()]
	// watchdog watches the subscription's own reads.
	watchdog  watchdog.Watchdog
	heartbeat heartbeat

	// mu guards all that follows. It is taken before the tail's mutex, and never held while waiting.
	mu    sync.Mutex
	state state
	// Each of these is set in one state only: reading, following and ended.
	read     *ownRead
	bookmark *bookmark
	err      error

	position
	catchUp  catchUp
	progress progress
	ending   *ending
	// syncs is nil until the first call of Sync.
	syncs *syncs
	// reservedBytes is its share of the memory for reads, and tier its label in the metrics.
	reservedBytes int
	tier          tier

	// out has the messages of the last call, and unread those that the next returns without a step.
	out, unread []*driver.Event
	// committedAt is when the commit behind the last live events was noticed.
	committedAt time.Time
	// awake is what Next waits on. It is made on first use.
	awake chan struct{}
}

func newSubscription(hub *Hub, visitor string, opened opening) *Subscription {
	start := opened.start.batch
	s := &Subscription{hub: hub, visitor: visitor, reader: opened.reader, matcher: opened.reader.Matcher(), position: newPosition(start.End)}
	s.tail, s.ending, s.seal, s.basis = hub.useTail(opened.query, visitor), opened.ending, opened.seal, opened.basis
	s.enter(s.noteRead(opened.start))
	s.startProgress(opened.query.Quiet)
	s.unread = []*driver.Event{driver.NewSubscribed(s.cursor,
		reader.Progress{Head: s.head, Final: s.cursor.Final, Live: s.isLive(), EndAt: s.ending.position()}, start.Status.Generation)}
	hub.subscriptions.add(s)
	return s
}

// Next is [Subscription.Poll] that waits for messages. If ctx ends, it returns that error and may be called again.
func (s *Subscription) Next(ctx context.Context) ([]*driver.Event, error) {
	awake, hasUnread := s.prepareToWait()
	for ; hasUnread || ctx.Err() == nil; hasUnread = false {
		events, err := s.Poll()
		if len(events) > 0 || err != nil {
			return events, err
		}
		select {
		case <-awake:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

func (s *Subscription) prepareToWait() (awake <-chan struct{}, hasUnread bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.awake == nil {
		signal := make(chan struct{}, 1)
		s.awake = signal
		s.OnWake(func() {
			select {
			case signal <- struct{}{}:
			default:
			}
		})
	}
	return s.awake, len(s.unread) > 0 || s.state == ended
}

// OnWake sets what the hub calls once there may be more, after Poll has returned nothing. Use it in place of Next.
// The hub's own goroutines call wake, possibly several at once. It may poll and write, but must never block.
func (s *Subscription) OnWake(wake func()) { s.onWake.Store(&wake) }

// OnReady sets what the hub calls for all whom a commit concerns, before it wakes the first of them.
// So a consumer with several subscriptions can write their messages together. It must not poll.
func (s *Subscription) OnReady(ready func()) { s.onReady.Store(&ready) }

// wake must be called without the subscription's or the tail's mutex.
func (s *Subscription) wake() {
	if wake := s.onWake.Load(); wake != nil {
		(*wake)()
	}
}

// Seal returns the [reader.Cursor.Seal] of all the subscription's cursors.
func (s *Subscription) Seal() string { return s.seal }

// HubStopped is closed when the hub has stopped.
func (s *Subscription) HubStopped() <-chan struct{} { return s.hub.life.Done() }

// Poll returns the messages that are ready, in a slice that is valid until the next call. An error ends the stream.
// The caller adds the [Subscription.Seal] to each cursor, which spares a protocol a copy of each message.
func (s *Subscription) Poll() ([]*driver.Event, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state == ended {
		return nil, s.err
	}
	if unread := s.unread; len(unread) > 0 {
		s.unread = nil
		return unread, nil
	}
	s.forgetLastMessages()
	if s.ending != nil && s.ending.isSent {
		s.end(reader.ErrEnded)
		return nil, reader.ErrEnded
	}

	for advanced := true; advanced && len(s.out) == 0; {
		var err error
		advanced, err = s.step()
		if s.ending.excuses(err, s.cursor) {
			return append(s.out, s.ending.message()), nil
		}
		if err != nil {
			s.hub.metrics.countError(s.hub.metrics.failures, err)
			s.end(err)
			return nil, err
		}
		s.out = s.ending.cut(s.applyFloor(s.out), s.cursor)
		if len(s.out) > 0 {
			s.hub.delivered.Add(int64(len(s.out)))
		}
		s.appendProgress()
		s.appendSynced()
		if s.ending.isReached(&s.position) {
			s.out = append(s.out, s.ending.message())
		}
	}
	return s.out, nil
}

// forgetLastMessages runs when the consumer comes back for more, having written the last.
func (s *Subscription) forgetLastMessages() {
	if !s.committedAt.IsZero() {
		s.hub.metrics.wakeToWrite.Observe(time.Since(s.committedAt).Seconds())
		s.committedAt = time.Time{}
	}
	s.out = Emptied(s.out)
}

// Emptied returns a list of messages for its next use.
func Emptied[T any](messages []T) []T {
	// The room that a replay needed would otherwise stay with an idle subscriber for good.
	const keptRoom = 128
	if cap(messages) > keptRoom {
		return nil
	}
	clear(messages)
	return messages[:0]
}

// Close ends the subscription, and wakes a call that waits for its messages.
// It may be called more than once, and from any goroutine.
func (s *Subscription) Close() {
	s.mu.Lock()
	s.end(errClosed)
	awake := s.awake
	s.mu.Unlock()
	if s.slot != nil {
		s.slot.Release()
	}
	select {
	case awake <- struct{}{}:
	default:
	}
}
