// Package wal is the capture from the write-ahead log. One instance reads a replication slot, and appends what it brings.
//
// The inbox is published too. So the rows of tables that keep their triggers, the audit's notices, and what writers
// say of their context and of DDL all come in the order of their commits. Each segment has the slot's position after it, and
// only a position that is stored is ever confirmed. A slot that is further than the log has therefore been tampered with.
//
// The log's place says which capture is in force, and so [Capture] also drives the one by triggers.
package wal

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/inbox"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Capture brings commits into the log. One goroutine at a time may step it, beside one that runs it.
type Capture struct {
	log      *store.Log
	triggers *inbox.Capture
	// direct leads to Postgres without a pooler. It is nil if the log's pool does.
	direct *pgxpool.Config
	logger *slog.Logger
	// nudges has [Capture.Run] look at the slot now, and moves tells a step that its reader has got further.
	nudges, moves chan struct{}

	// These belong to the steps. unreadAt is zero while the slot has a reader.
	settledAt, probedAt, unreadAt time.Time
	// joining is the position of the slot that the log has been seen to join since joiningAt.
	joining   uint64
	joiningAt time.Time

	mu sync.Mutex
	// fence is nil unless one has been written and not reached.
	fence *fence
	// passed is how far this instance's reader has found nothing that the log lacks. It has no epoch unless that is reading.
	passed position
	// failure says why this instance does not read the slot.
	failure  error
	obstacle obstacle
}

// obstacle is why this instance could not append after a state. It stands until any instance has.
// The reader lets go of the slot meanwhile, so each of the others meets it too, or gets past it.
type obstacle struct {
	err   error
	after *store.State
}

// position is one in the WAL, which another epoch may use again.
type position struct {
	epoch string
	lsn   uint64
}

// fence is a position that all commits before some time lie before, and that the reader will append beyond.
type fence struct {
	position
	at time.Time
}

// New returns the capture for a log.
func New(log *store.Log, direct *pgxpool.Config, logger *slog.Logger) *Capture {
	return &Capture{
		log: log, triggers: inbox.New(log), direct: direct, logger: logger,
		nudges: make(chan struct{}, 1), moves: make(chan struct{}, 1), settledAt: time.Unix(0, 0),
	}
}

// Config returns the configuration by which the slot is reached.
func (c *Capture) Config() *pgxpool.Config { return cmp.Or(c.direct, c.log.Pool.Config()) }

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

func (c *Capture) knownSlot() *store.Slot {
	if known := c.log.Known(); known != nil {
		return known.Slot
	}
	return nil
}

// Step does a bounded amount of work. Settles says that somebody waits until all that has committed is in the log.
func (c *Capture) Step(ctx context.Context, settles bool) (store.Progress, error) {
	if c.knownSlot().IsRead() {
		return c.follow(ctx, settles)
	}
	progress, err := c.triggers.Step(ctx, !settles)
	if state := c.log.Known(); err == nil && state.Slot != nil {
		signal(c.nudges)
		return c.join(ctx, state, progress)
	}
	return progress, err
}

// Pause waits, and spares writers the waking of a server meanwhile. It may run beside a step.
func (c *Capture) Pause(ctx context.Context, period time.Duration) error {
	return c.triggers.Pause(ctx, period)
}

const (
	// probePause is how often the slot is looked at.
	probePause = time.Second
	// lateAfter is how long a commit may take to reach the log while streams are still live.
	lateAfter = time.Second
	// unreadPatience is how long the slot may be without a reader before that is a failure.
	unreadPatience = 3 * time.Second
	// Unless somebody waits, only a reader that may be this many bytes behind is tested with a fence.
	fenceMargin = 1 << 20
)

// follow is the step while the slot is read, here or by another instance. It finds out how far that has come.
func (c *Capture) follow(ctx context.Context, settles bool) (store.Progress, error) {
	fence, passed := c.marks()
	var err error
	switch {
	case settles && fence == nil || time.Since(c.probedAt) > probePause || !c.unreadAt.IsZero():
		var isRead bool
		if isRead, err = c.look(ctx, settles); err == nil && !isRead {
			return store.Progress{IsBehind: true}, c.standingObstacle()
		}
	case passed.epoch == "":
		_, err = c.log.Recent(ctx, 0)
	}
	if err == nil && settles {
		err = c.awaitFence(ctx)
	}
	err = cmp.Or(c.standingObstacle(), err)
	switch fence := c.passFence(); {
	case fence == nil:
		return store.Progress{SettledAt: c.settledAt}, err
	case settles || time.Since(fence.at) > lateAfter:
		return store.Progress{IsBehind: time.Since(fence.at) > lateAfter}, err
	}
	return store.Progress{SettledAt: c.settledAt}, err
}

func (c *Capture) standingObstacle() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if o, state := c.obstacle, c.log.Known(); o.err != nil && o.after.Step == state.Step && o.after.Epoch == state.Epoch {
		return o.err
	}
	return nil
}

func (c *Capture) marks() (*fence, position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fence, c.passed
}

// covered returns the position before which all commits are in the log.
func (c *Capture) covered(state *store.State) (lsn uint64) {
	if _, passed := c.marks(); passed.epoch == state.Epoch {
		lsn = passed.lsn
	}
	if state.Slot.IsRead() {
		lsn = max(lsn, state.Slot.LSN)
	}
	return lsn
}

// look probes the slot, and writes a fence if one is needed.
func (c *Capture) look(ctx context.Context, settles bool) (isRead bool, err error) {
	var fenceAfter *uint64
	known, began := c.log.Known(), time.Now()
	covered := c.covered(known)
	if fence, _ := c.marks(); fence == nil && settles {
		fenceAfter = &covered
	} else if fence == nil {
		fenceAfter = new(covered + fenceMargin)
	}
	p, state, err := c.probe(ctx, fenceAfter)
	c.probedAt = began
	switch {
	case err != nil || !state.Slot.IsRead() || state.Epoch != known.Epoch:
		return false, err
	case state.IsStandby:
		return true, c.estimateOnStandby(p, state)
	case !p.IsRead || p.Fault(state.Slot) != "":
		return false, c.awaitReader(ctx, p)
	case p.IsFenced:
		c.mu.Lock()
		c.fence = &fence{position{state.Epoch, p.WALEnd}, began}
		c.mu.Unlock()
	case p.WALEnd <= c.covered(state):
		c.settledAt = began
	}
	c.unreadAt = time.Time{}
	return true, nil
}

// estimateOnStandby can write no fence. It takes it that a server on the primary appends each commit within a moment.
func (c *Capture) estimateOnStandby(p Probe, state *store.State) error {
	const moment, most = 100 * time.Millisecond, 64 << 20
	if p.WALEnd > state.Slot.LSN+most && state.Slot.BehindAt == 0 {
		return pgread.Blocked("the log on this standby is far behind its WAL; a pgfeed server must run on the primary")
	}
	c.settledAt, c.unreadAt = c.probedAt.Add(-moment), time.Time{}
	return nil
}

func (c *Capture) awaitReader(ctx context.Context, p Probe) error {
	if c.unreadAt.IsZero() {
		c.unreadAt = time.Now()
		signal(c.nudges)
	}
	if waited := time.Since(c.unreadAt); waited < unreadPatience {
		pause.For(ctx, min(5*time.Millisecond+waited/2, 200*time.Millisecond))
		return ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure != nil {
		return c.failure
	} else if p.IsActive && !p.IsRead {
		return pgread.Blocked(BeingMade)
	}
	return pgread.Blocked("no server reads the replication slot")
}

// awaitFence waits a moment for the reader to reach the fence.
func (c *Capture) awaitFence(ctx context.Context) error {
	const moment = 100 * time.Millisecond
	for began := time.Now(); c.passFence() != nil && time.Since(began) < moment; {
		period := time.Millisecond + time.Since(began)/2
		_, passed := c.marks()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-c.moves:
		case <-time.After(period):
			if passed.epoch != "" {
				continue
			}
			if _, err := c.log.Recent(ctx, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// passFence settles the time of a fence that has been reached. It returns one that has not.
func (c *Capture) passFence() *fence {
	state := c.log.Known()
	covered := c.covered(state)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.fence == nil:
	case c.fence.epoch != state.Epoch || !state.Slot.IsRead():
		c.fence = nil
	case c.fence.lsn <= covered:
		c.settledAt, c.fence = c.fence.at, nil
	}
	return c.fence
}
