package session

import (
	"context"
	"slices"
	"time"

	"github.com/pgfeed/pgfeed/api/internal/access"
	"github.com/pgfeed/pgfeed/api/internal/frames"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/hub"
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

// Stream is a subscription that a session writes to its client.
//
// It takes its next events only when the last are written. So a slow client falls
// behind in the hub, where that loses nothing, and has no queue here.
type Stream struct {
	session *Session
	codec   Codec
	// answered is closed once the first message has been put into a write.
	answered chan struct{}

	// These belong to whoever has the session's turn to write.
	unencoded  []*driver.Event
	isAnswered bool

	// The session's mutex guards the rest. Cancel is set during an attempt to subscribe, and subscription after it.
	cancel                      context.CancelFunc
	subscription                *hub.Subscription
	hasSlot, isReady, isStopped bool
}

// Subscribe adds a stream to the session. It does not wait for the subscription.
func (s *Session) Subscribe(codec Codec) *Stream {
	stream := &Stream{session: s, codec: codec, answered: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	stream.isStopped = s.state != serving
	if !stream.isStopped {
		s.streams = append(s.streams, stream)
		stream.attemptAfter(0)
	}
	return stream
}

// Replace is [Session.Subscribe] for a protocol with one stream at a time. It
// first waits for the answer to the request before, so that each request has one.
func (s *Session) Replace(codec Codec) error {
	if err := s.Pace(); err != nil {
		return err
	}
	for _, old := range s.listStreams() {
		select {
		case <-old.answered:
			old.Stop()
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
	s.Subscribe(codec)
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
func (st *Stream) Stop() {
	s := st.session
	s.mu.Lock()
	if st.isStopped {
		s.mu.Unlock()
		return
	}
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
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseSpareSlots()
}

// attemptAfter starts an attempt to subscribe. The caller holds the session's mutex.
func (st *Stream) attemptAfter(pause time.Duration) {
	ctx, cancel := context.WithCancel(st.session.bearer.Limit(st.session.ctx))
	st.cancel = cancel
	st.session.workers.Go(func() {
		defer cancel()
		subscription, err := st.subscribe(ctx, pause)
		if err != nil {
			st.fail(err)
			return
		}
		st.begin(subscription)
	})
}

func (st *Stream) subscribe(ctx context.Context, pause time.Duration) (*hub.Subscription, error) {
	if pause > 0 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	slot, err := st.takeSlot()
	if err != nil {
		return nil, err
	}
	return st.codec.Subscribe(ctx, slot)
}

func (st *Stream) begin(subscription *hub.Subscription) {
	s := st.session
	subscription.OnWake(st.wake)
	s.mu.Lock()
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
	if !st.isAnswered {
		st.isAnswered = true
		close(st.answered)
	}

	// The hub wakes only a subscription that has been polled until it had nothing.
	s.mu.Lock()
	defer s.mu.Unlock()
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

	pause, retry := st.codec.Failed(err)
	if !retry {
		st.Stop()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !st.isStopped && s.state == serving {
		st.attemptAfter(pause)
	}
}
