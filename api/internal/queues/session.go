package queues

import (
	"context"
	"errors"
	"sync"

	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/fanout/queue"
	"github.com/pgfeed/pgfeed/reader"
)

// transport carries a watcher's messages.
type transport interface {
	Read() ([]byte, error)
	// Write sends the parts as one message, from any goroutine.
	Write(parts ...[]byte) error
	// Finish follows the last message, and Close ends the calls under way.
	Finish()
	Close()
}

// maxPendingPulls is how many pulls a watcher may send ahead.
const maxPendingPulls = 64

// session is the queue protocol, on any transport.
type session struct {
	link    transport
	watcher *queue.Watcher
	// pulls are answered in order, apart from the other messages, which a pull that waits must not hold up.
	pulls chan command
	// obeying is held from a message to its answer.
	obeying sync.Mutex
}

// converse serves a watcher until either side ends, and closes both.
func converse(ctx context.Context, link transport, watcher *queue.Watcher) {
	ctx, end := context.WithCancelCause(ctx)
	defer context.AfterFunc(watcher.Context(), func() { end(context.Cause(watcher.Context())) })()
	s := &session{link: link, watcher: watcher, pulls: make(chan command, maxPendingPulls)}
	var reading, pulling sync.WaitGroup
	reading.Go(func() { end(s.read(ctx)) })
	pulling.Go(func() { end(s.pull(ctx)) })

	<-ctx.Done()
	if refusal := wire.Reportable(ctx, ctx.Err()); refusal != nil {
		// The ack that empties a failed queue still gets its "acked" before the error.
		pulling.Wait()
		s.obeying.Lock()
		sayLast(link, refusal)
		s.obeying.Unlock()
	}
	link.Close()
	pulling.Wait()
	reading.Wait()
	watcher.Close()
}

func sayLast(link transport, refusal *reader.Error) {
	if link.Write(wire.ErrorJSON(refusal)) == nil {
		link.Finish()
	}
}

func (s *session) read(ctx context.Context) error {
	for {
		message, err := s.link.Read()
		if err != nil {
			return err
		}
		c, err := parseCommand(message)
		if err == nil {
			err = s.obey(ctx, c)
		}
		if refusal, coded := errors.AsType[*reader.Error](err); coded && refusal.Code == reader.CodeLeaseExpired {
			err = s.link.Write(aboutBatch(c.batch, refusal))
		}
		if err != nil {
			return err
		}
	}
}

func (s *session) obey(ctx context.Context, c command) error {
	s.obeying.Lock()
	defer s.obeying.Unlock()
	switch c.kind {
	case "pull":
		select {
		case s.pulls <- c:
		default:
			return reader.BadRequest("pull", "more than %d are waiting for their answers", maxPendingPulls)
		}
	case "ack":
		if err := s.watcher.Ack(ctx, c.batch); err != nil {
			return err
		}
		return s.link.Write(aboutBatch(c.batch, nil))
	case "nack":
		return s.watcher.Nack(ctx, c.batch)
	case "extend":
		return s.watcher.Extend(ctx, c.batch)
	}
	return nil
}

func (s *session) pull(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case c := <-s.pulls:
			batch, err := s.watcher.Pull(ctx, c.most, c.wait)
			if err == nil {
				// An ack that has let these items through is answered before them.
				s.obeying.Lock()
				err = s.link.Write(batchMessage(batch)...)
				s.obeying.Unlock()
			}
			if err != nil {
				return err
			}
		}
	}
}
