package queues

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/api/internal/session"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// maxPendingPulls is how many pulls a watcher may send ahead.
const maxPendingPulls = 64

const (
	// A session that the server ends goes on taking acks until none has come for
	// quietTime, but no longer than drainTimeout, and then sends its error.
	quietTime    = 50 * time.Millisecond
	drainTimeout = time.Second
	// closeTimeout follows the end of any session. After it, an ack that the
	// database holds up is abandoned, and so is a worker that does not read its error.
	closeTimeout = 3 * time.Second
)

// watch is the queue protocol on one session. Pulls have a goroutine of their
// own, so that one that waits holds up no ack or extend.
type watch struct {
	session  *session.Session
	watcher  *queue.Watcher
	queueURL string
	pulls    chan pull
	pulling  sync.WaitGroup
	// wanted ends at the next cancel. Only Handle uses the two.
	wanted context.Context
	cancel context.CancelFunc
	// settling bounds acks and the like. It outlasts the session's context, so that what has arrived still counts.
	settling context.Context
	abandon  context.CancelFunc

	// handling is held from the start of a message until its answer has been sent.
	handling      sync.Mutex
	watcherClosed bool
	// handled is signalled after each message.
	handled chan struct{}
}

// pull is a command that waits only while it is wanted.
type pull struct {
	command
	wanted context.Context
}

// newWatch returns a protocol that closes the watcher when the session ends.
func newWatch(s *session.Session, watcher *queue.Watcher, queueURL string) *watch {
	w := &watch{session: s, watcher: watcher, queueURL: queueURL, pulls: make(chan pull, maxPendingPulls), handled: make(chan struct{}, 1)}
	w.settling, w.abandon = context.WithCancel(context.Background())
	w.wanted, w.cancel = context.WithCancel(s.Context())
	return w
}

// begin starts to answer pulls, and ties the session's end to the watcher's.
func (w *watch) begin() error {
	w.handling.Lock()
	defer w.handling.Unlock()
	if w.session.Context().Err() != nil {
		return nil
	}
	context.AfterFunc(w.watcher.Context(), func() { w.session.End(context.Cause(w.watcher.Context())) })
	w.pulling.Go(func() { w.session.End(w.answerPulls(w.session.Context())) })
	return nil
}

func (w *watch) End(cause error) *session.Farewell {
	defer w.abandon()
	defer time.AfterFunc(closeTimeout, w.abandon).Stop()
	refusal, isCoded := errors.AsType[*reader.Error](cause)
	if !isCoded {
		w.closeWatcher(w.watcher.Close)
		return nil
	}

	w.drain()
	sent := w.session.SendLast(wire.ErrorJSON(withCommand(refusal, w.queueURL)))
	// The leases do not wait for the worker to read its error, since they might run out meanwhile.
	// An error that passes is the server's trouble, so it costs the items no attempt.
	if refusal.Retry {
		w.closeWatcher(w.watcher.Dismiss)
	} else {
		w.closeWatcher(w.watcher.Close)
	}
	if sent.Wait(w.settling) != nil {
		return nil
	}
	return &session.Farewell{Status: websocket.StatusGoingAway}
}

func (w *watch) closeWatcher(releaseLeases func()) {
	w.handling.Lock()
	w.watcherClosed = true
	w.handling.Unlock()
	w.pulling.Wait()
	releaseLeases()
}

// drain lets the messages that have arrived be answered before the error. One
// of them may be the ack that has emptied a failed queue.
func (w *watch) drain() {
	for deadline := time.After(drainTimeout); ; {
		select {
		case <-deadline:
			return
		case <-w.handled:
		case <-time.After(quietTime):
			isIdle := w.handling.TryLock()
			if isIdle {
				w.handling.Unlock()
				return
			}
		}
	}
}

func (w *watch) Handle(message []byte) error {
	c, err := parseCommand(message)
	if err != nil {
		return err
	}
	w.handling.Lock()
	defer w.handling.Unlock()
	if w.watcherClosed {
		return nil
	}
	answer, err := w.carryOut(c)
	select {
	case w.handled <- struct{}{}:
	default:
	}

	refusal, isCoded := errors.AsType[*reader.Error](err)
	if isCoded && refusal.Code == reader.CodeLeaseExpired {
		answer, err = "error", nil
	}
	if err != nil || answer == "" {
		return err
	}
	return w.session.Send(aboutBatch(answer, c, refusal))
}

// carryOut returns the type of a command's answer, or "" if it has none yet.
func (w *watch) carryOut(c command) (answer string, err error) {
	switch {
	case c.kind == "pull":
		select {
		case w.pulls <- pull{c, w.wanted}:
		default:
			err = params.BadRequest("pull", "more than %d are waiting for their answers", maxPendingPulls)
		}
	case c.kind == "cancel":
		w.cancel()
		w.wanted, w.cancel = context.WithCancel(w.session.Context())
	case c.kind == "ack":
		answer, err = "acked", w.watcher.AckItems(w.settling, c.batch, c.nack.IDs)
	case c.kind == "nack":
		err = w.watcher.NackWith(w.settling, c.batch, c.nack)
	case c.kind == "extend" && c.confirm:
		answer, err = "extended", w.watcher.Extend(w.settling, c.batch)
	case c.kind == "extend":
		err = w.watcher.Extend(w.settling, c.batch)
	}
	return answer, err
}

// answerPulls answers them in order. It leases a batch only once the one before
// it is out, so the outbox holds one at most.
func (w *watch) answerPulls(ctx context.Context) error {
	for {
		var c pull
		select {
		case c = <-w.pulls:
		case <-ctx.Done():
			return ctx.Err()
		}
		batch, err := w.watcher.PullWithin(c.wanted, c.most, c.bytes, c.wait)
		if err != nil && (c.wanted.Err() == nil || !errors.Is(err, context.Canceled)) {
			return err
		}
		if ctx.Err() != nil {
			if len(batch.Items) > 0 {
				// The worker never saw these. If this fails, closing the watcher releases them.
				_ = w.watcher.GiveBack(w.settling, batch.ID)
			}
			return ctx.Err()
		}

		// An ack that has let these items through is answered before them.
		w.handling.Lock()
		sent := w.session.SendLarge(batchMessage(batch, w.watcher.AckTimeout())...)
		w.handling.Unlock()
		if err := sent.Wait(ctx); err != nil {
			return err
		}
	}
}
