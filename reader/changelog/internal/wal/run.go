package wal

import (
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// callTimeout bounds each call that the reader makes beside the slot.
const callTimeout = 30 * time.Second

// Run reads the slot whenever the WAL is the capture and no other instance does, and makes a new slot if that one is lost.
// It calls appended after each segment, and returns when ctx ends.
func (c *Capture) Run(ctx context.Context, appended func()) {
	pauses, logged := pause.Growing(probePause), ""
	for {
		began := time.Now()
		isDue, err := c.attend(ctx, appended)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errOvertaken) || pgcode.Is(err, pgcode.ObjectInUse) {
			err = nil
		}
		c.fail(explain(err))
		if time.Since(began) > 10*probePause {
			pauses.Reset()
			logged = ""
		}
		if err != nil && explain(err).Error() != logged {
			logged = explain(err).Error()
			c.logger.Warn("the replication slot cannot be read; retrying until it works", "error", err)
		}
		period := probePause
		if isDue {
			period = pauses.NextBackOff()
		} else {
			pauses.Reset()
		}
		// The other instances look at the slot about this often.
		if c.standingObstacle() != nil && isDue && !pause.For(ctx, probePause) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-c.nudges:
		case <-time.After(period):
		}
	}
}

func (c *Capture) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure = err
}

func (c *Capture) stall(at obstacle) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.obstacle = at
}

// attend does what the slot needs. IsDue says that it has needed something.
func (c *Capture) attend(ctx context.Context, appended func()) (isDue bool, err error) {
	if c.knownSlot() == nil {
		return false, nil
	}
	probing, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	p, state, err := c.Probe(probing)
	switch {
	case err != nil || state.Slot == nil || state.IsStandby || p.IsActive:
		return false, err
	case p.Fault(state.Slot) != "":
		return true, c.renew(ctx, breakage{})
	case state.Slot.IsJoining:
		return true, nil
	}
	err = c.read(ctx, p.Name, appended)
	if broken, ok := errors.AsType[breakage](err); ok {
		c.logger.Warn("the replication slot cannot go on", "error", broken.error)
		return true, c.renew(ctx, broken)
	}
	return true, err
}

// breakage is an error that the slot would give again and again after some position.
type breakage struct {
	error
	after uint64
}

// explain returns what clients may hear of a failure.
func explain(err error) error {
	_, isCoded := errors.AsType[*reader.Error](err)
	switch {
	case err == nil || isCoded:
		return err
	case pgcode.Is(err, pgcode.NoPrivilege):
		return pgread.Blocked("pgfeed's role may not read the replication slot; run ALTER ROLE … REPLICATION, and see `pgfeed doctor`")
	}
	return pgread.Blocked("the replication slot cannot be read, since the database %s; see `pgfeed doctor`, and give --slot-url if there is a pooler", pgcode.Summary(err))
}
