package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// dialsAtOnce stays well below a listener's backlog.
	dialsAtOnce = 16
	// patience is how long deliveries may stand still before the rest count as lost.
	patience = 30 * time.Second
)

var (
	errDismissed = errors.New("the measurement is over")
	errStalled   = errors.New("the clients are waiting for a server that sends nothing")
)

// audience is clients that run until they are dismissed, or one of them fails.
type audience struct {
	// ctx ends with the first failure as its cause.
	ctx     context.Context
	end     context.CancelCauseFunc
	clients sync.WaitGroup
	dials   chan struct{}

	subscribed, delivered atomic.Int64
}

func newAudience(ctx context.Context) *audience {
	a := &audience{dials: make(chan struct{}, dialsAtOnce)}
	a.ctx, a.end = context.WithCancelCause(ctx)
	return a
}

// start runs a client, which should return only when it fails or its socket is closed.
func (a *audience) start(client func() error) { a.clients.Go(func() { a.end(client()) }) }

// subscribe waits for its turn to dial.
func (a *audience) subscribe(srv server, r request) (*subscriber, error) {
	select {
	case a.dials <- struct{}{}:
		defer func() { <-a.dials }()
	case <-a.ctx.Done():
		return nil, context.Cause(a.ctx)
	}
	return subscribe(a.ctx, srv, r, &a.delivered)
}

// dial waits for its turn too, but not for any answer to its messages.
func (a *audience) dial(srv server, path string, messages []string) (*socket, error) {
	select {
	case a.dials <- struct{}{}:
		defer func() { <-a.dials }()
	case <-a.ctx.Done():
		return nil, context.Cause(a.ctx)
	}
	s, err := dial(a.ctx, srv.address, path, srv.protocol)
	for i := 0; err == nil && i < len(messages); i++ {
		err = s.send(textOpcode, []byte(messages[i]))
	}
	return s, err
}

// await polls a counter, which costs the clients less than signalling would.
func (a *audience) await(counter *atomic.Int64, goal int) error {
	poll := time.NewTicker(10 * time.Millisecond)
	defer poll.Stop()
	for seen, movedAt := int64(0), time.Now(); ; {
		switch now := counter.Load(); {
		case now >= int64(goal):
			return nil
		case now > seen:
			seen, movedAt = now, time.Now()
		case time.Since(movedAt) > patience:
			return errStalled
		}
		if err := a.wait(poll.C); err != nil {
			return err
		}
	}
}

func (a *audience) wait(tick <-chan time.Time) error {
	select {
	case <-tick:
		return nil
	case <-a.ctx.Done():
		return context.Cause(a.ctx)
	}
}

// dismiss ends the clients, and returns the failure that ended them earlier, if
// one did. Their receipts may be read afterwards.
func (a *audience) dismiss() error {
	a.end(errDismissed)
	a.clients.Wait()
	if cause := context.Cause(a.ctx); !errors.Is(cause, errDismissed) {
		return cause
	}
	return nil
}
