package hub

import (
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/listener"
	"github.com/pgfeed/pgfeed/reader"
)

// A health check would rather hear "no" than wait.
const statusTimeout = 3 * time.Second

// Status is where a hub and its source stand.
type Status struct {
	reader.Status
	Wake listener.Mode
	// Stall, unless it is nil, says why the hub cannot deliver although the database answers.
	Stall *reader.Error
	// HasLag is false for a chain whose head's time is not known, and which may therefore be any way behind.
	HasLag bool
}

// Lag is the age of the source's head, or 0 if it has no time. It is at least the age of the backlog.
func (s Status) Lag() time.Duration {
	if s.HeadTime.IsZero() {
		return s.BacklogAge
	}
	return max(s.BacklogAge, time.Since(s.HeadTime))
}

// Source returns the source that the hub serves.
func (h *Hub) Source() driver.Source { return h.source }

// Status asks the database, so it also tells whether the hub can serve. Calls
// that overlap share one query. Its errors are a [*reader.Error] or ctx's.
func (h *Hub) Status(ctx context.Context) (Status, error) {
	answer := h.statusCalls.DoChan("", func() (any, error) {
		// Just after the start, it is not yet known how commits are noticed.
		select {
		case <-h.listener.Decided():
		case <-h.life.Done():
		case <-time.After(statusTimeout / 3):
		}
		asking, cancel := context.WithTimeout(h.life, statusTimeout)
		defer cancel()
		began := time.Now()
		status, err := h.source.Status(asking)
		// A read gives up on a lock sooner than a health check should.
		for pgcode.Is(err, pgcode.LockNotAvailable) && time.Since(began) < statusTimeout/2 {
			status, err = h.source.Status(asking)
		}
		hasLag := !status.HeadTime.IsZero() || !h.source.Traits().Steady
		return Status{Status: status, Wake: h.listener.Mode(), Stall: h.stall(), HasLag: hasLag}, h.forClient(err)
	})
	select {
	case result := <-answer:
		return result.Val.(Status), result.Err
	case <-ctx.Done():
		return Status{}, ctx.Err()
	}
}

// forClient keeps a database's own words in the log.
func (h *Hub) forClient(err error) error {
	switch _, isCoded := errors.AsType[*reader.Error](err); {
	case err == nil || isCoded:
		return err
	case h.hasStopped():
		return ErrShuttingDown
	}
	h.logFailedRead(err)
	return describe(err)
}

func (h *Hub) logFailedRead(err error) {
	h.failureLog.Do(func() { h.options.Logger.Warn("a read failed", "error", err) })
}
