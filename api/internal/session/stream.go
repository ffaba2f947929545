package session

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/hub"
	"github.com/pgfeed/pgfeed/internal/lib/pause"
)

// Codec is one subscription as a protocol sees it. Its methods are called one at a time.
type Codec interface {
	// Subscribe runs in a goroutine of its own, and ctx ends when the stream is stopped.
	Subscribe(ctx context.Context, slot *hub.Slot) (*hub.Subscription, error)
	// Encode adds events to a write, each with its subscription's seal, and returns how many it has dealt with, which is
	// at least one unless it fails. The next write gets the rest. It must not wait for anything.
	Encode(buffer *frames.Buffer, events []*driver.Event) (count int, err error)
	// Failed hears why the stream has ended, unless it was stopped. What it sends
	// follows the stream's last event. It may ask for another attempt after a pause.
	Failed(err error) (retryIn time.Duration, retry bool)
}

// Reporter is a [Codec] with a message for a stream that has failed. That never follows the answer to a client who has stopped the stream.
type Reporter interface {
	// LastMessage may return nil.
	LastMessage(err error) []byte
}

// Stream is a subscription that a session writes to its client.
//
// It takes its next events only when the last are written. So a slow client falls
// behind in the hub, where that loses nothing, and has no queue here.
type Stream struct {
	session *Session
	codec   Codec
	// name is empty unless the client has given one.
	name string
	// answered is closed once the first message has been put into a write, or the stream has stopped.
	answered chan struct{}

	// unencoded belongs to whoever has the session's turn to write.
	unencoded []*driver.Event

	// The session's mutex guards the rest. Cancel is set during an attempt to subscribe, and subscription after it.
	cancel       context.CancelFunc
	subscription *hub.Subscription
	// syncs wait for the subscription to begin.
	syncs                                   []*driver.Event
	hasSlot, isReady, isAnswered, isStopped bool
}

// Subscribe adds a stream to the session. It does not wait for the subscription.
func (s *Session) Subscribe(codec Codec) *Stream { return s.subscribe("", codec) }

func (s *Session) subscribe(name string, codec Codec) *Stream {
	stream := &Stream{session: s, codec: codec, name: name, answered: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	stream.isStopped = s.state != serving
	if !stream.isStopped {
		s.streams = append(s.streams, stream)
		stream.attempt()
	}
	return stream
}

// Replace is [Session.Subscribe] for a protocol with one stream at a time, or one of each name.
func (s *Session) Replace(codec Codec) error { return s.ReplaceNamed("", codec) }

// ReplaceNamed first waits for the answer to the request before, so that each request has one.
func (s *Session) ReplaceNamed(name string, codec Codec) error {
	if name != "" && s.pace.Burst() < MaxNamedStreams {
		s.pace = rate.NewLimiter(5*subscribesPerSecond, MaxNamedStreams)
	}
	if err := s.Pace(); err != nil {
		return err
	}
	if old := s.Named(name); old != nil {
		if err := old.awaitAnswer(); err != nil {
			return err
		}
		old.Stop()
	}
	s.subscribe(name, codec)
	return nil
}

func (st *Stream) awaitAnswer() error {
	select {
	case <-st.answered:
		return nil
	case <-st.session.ctx.Done():
		return st.session.ctx.Err()
	}
}

// noteAnswer needs the caller to hold the session's mutex.
func (st *Stream) noteAnswer() {
	if !st.isAnswered {
		st.isAnswered = true
		close(st.answered)
	}
}

// Named returns the stream that has a name, or nil.
func (s *Session) Named(name string) *Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.streams, func(stream *Stream) bool { return stream.name == name }); i >= 0 {
		return s.streams[i]
	}
	return nil
}

// Sync has a message follow all that has been committed by now, unless the stream ends first.
func (st *Stream) Sync(answer *driver.Event) error {
	st.session.mu.Lock()
	subscription, isFull := st.subscription, len(st.syncs) >= hub.MaxSyncs
	if subscription == nil && !isFull {
		st.syncs = append(st.syncs, answer)
	}
	st.session.mu.Unlock()
	switch {
	case subscription != nil:
		return subscription.Sync(answer)
	case isFull:
		return hub.ErrManySyncs
	}
	return nil
}

// StreamCount returns how many streams the session has.
func (s *Session) StreamCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.streams)
}

func (s *Session) listStreams() []*Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.streams)
}

func (s *Session) stopStreams() {
	for _, stream := range s.listStreams() {
		stream.Stop()
	}
	// The slots go before the client hears of the end, so that it can come back at once.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseSpareSlots()
}

// Stop ends the stream and frees its slot. Whatever is sent afterwards follows its last event.
func (st *Stream) Stop() { st.stopWith(nil) }

// stopWith is [Stream.Stop] with a last message, or nil. It sends none if the stream has stopped already.
func (st *Stream) stopWith(last []byte) {
	s := st.session
	s.mu.Lock()
	if st.isStopped {
		s.mu.Unlock()
		return
	}
	var err error
	if last != nil {
		err = s.putInLine(last)
	}
	st.noteAnswer()
	subscription := st.subscription
	st.isStopped, st.subscription = true, nil
	if st.cancel != nil {
		st.cancel()
	}
	s.streams = slices.DeleteFunc(s.streams, func(other *Stream) bool { return other == st })
	s.deadlines.idleSince = time.Now()
	s.mu.Unlock()

	if subscription != nil {
		subscription.Close()
	}
	if err != nil {
		s.End(err)
	}
	s.mu.Lock()
	if s.releaseSpareSlots(); last == nil {
		s.mu.Unlock()
		return
	}
	s.unlockAndWrite()
}

// attempt puts the stream in line to subscribe. The caller holds the session's mutex.
func (st *Stream) attempt() {
	s := st.session
	s.workers.Add(1)
	withdraw := s.slots[0].Schedule(func(late error) {
		defer s.workers.Done()
		if subscription, err := st.subscribe(late); err != nil {
			st.fail(err)
		} else {
			st.begin(subscription)
		}
	})
	st.cancel = func() {
		if withdraw() {
			s.workers.Done()
		}
	}
}

func (st *Stream) subscribe(late error) (*hub.Subscription, error) {
	s := st.session
	s.mu.Lock()
	ctx, cancel := context.WithCancel(s.bearer.Limit(s.ctx))
	st.cancel = cancel
	s.mu.Unlock()
	defer cancel()
	slot, err := st.takeSlot()
	if err = cmp.Or(err, late); err != nil {
		return nil, err
	}
	return st.codec.Subscribe(ctx, slot)
}

// retry makes another attempt after a pause. The caller holds the session's mutex.
func (st *Stream) retry(after time.Duration) {
	s := st.session
	ctx, cancel := context.WithCancel(s.ctx)
	st.cancel = cancel
	s.workers.Go(func() {
		defer cancel()
		pause.For(ctx, after)
		s.mu.Lock()
		defer s.mu.Unlock()
		if !st.isStopped && s.state == serving {
			st.attempt()
		}
	})
}

func (st *Stream) begin(subscription *hub.Subscription) {
	s := st.session
	if subscription.OnWake(st.wake); st.name != "" {
		subscription.OnReady(st.prepare)
	}
	s.mu.Lock()
	for len(st.syncs) > 0 {
		syncs := st.syncs
		st.syncs = nil
		s.mu.Unlock()
		for _, answer := range syncs {
			if err := subscription.Sync(answer); err != nil {
				s.End(err)
			}
		}
		s.mu.Lock()
	}
	if st.isStopped {
		s.mu.Unlock()
		subscription.Close()
		return
	}
	st.subscription, st.cancel = subscription, nil
	st.markReady()
	s.unlockAndWrite()
}

func (st *Stream) wake() {
	st.session.mu.Lock()
	st.markReady()
	st.session.unlockAndWrite()
}

// prepare lets the stream's messages go out with those of another that is woken first.
func (st *Stream) prepare() {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	st.markReady()
}

func (st *Stream) markReady() {
	if !st.isReady {
		st.isReady = true
		st.session.ready = append(st.session.ready, st)
	}
}

// encode adds the stream's next messages to a write, if it has any.
func (st *Stream) encode(buffer *frames.Buffer) {
	s := st.session
	s.mu.Lock()
	subscription, bearer := st.subscription, s.bearer
	s.mu.Unlock()
	if subscription == nil {
		return
	}

	var err error
	if len(st.unencoded) == 0 {
		st.unencoded, err = subscription.Poll()
	}
	// The sweep may be a second late, and nothing that was committed after the expiry must go out.
	if bearer.HasExpired() {
		s.End(access.ErrExpired)
		return
	}
	if len(st.unencoded) > 0 {
		err = st.encodeEvents(buffer)
	}
	if err != nil {
		st.unencoded = nil
		st.fail(err)
	}
}

func (st *Stream) encodeEvents(buffer *frames.Buffer) error {
	s, first := st.session, st.unencoded[0]
	count, err := st.codec.Encode(buffer, st.unencoded)
	st.unencoded = st.unencoded[count:]
	if len(st.unencoded) == 0 {
		st.unencoded = nil
	}
	if !first.IsProgress() {
		s.keepAlive.noteEvents()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	st.noteAnswer()
	// The hub wakes only a subscription that has been polled until it had nothing.
	st.markReady()
	return err
}

// fail lets the codec decide between another attempt and the stream's end.
func (st *Stream) fail(err error) {
	s := st.session
	s.mu.Lock()
	subscription, isOver := st.subscription, st.isStopped || s.state != serving
	st.subscription = nil
	s.mu.Unlock()
	if subscription != nil {
		subscription.Close()
	}
	if isOver {
		return
	}

	retryIn, retry := st.codec.Failed(err)
	if !retry {
		var last []byte
		if reporter, ok := st.codec.(Reporter); ok {
			last = reporter.LastMessage(err)
		}
		st.stopWith(last)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !st.isStopped && s.state == serving {
		st.retry(retryIn)
	}
}
