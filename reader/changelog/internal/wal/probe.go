package wal

import (
	"context"
	"time"

	"github.com/pgfeed/pgfeed/reader/changelog/internal/inbox"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// Probe is the result of pgfeed.probe_slot.
type Probe struct {
	Name   string `json:"name"`
	Exists bool   `json:"exists"`
	// IsActive is also true while the slot is being made, and IsRead is not.
	IsActive  bool   `json:"is_active"`
	IsRead    bool   `json:"is_read"`
	IsInvalid bool   `json:"is_invalid"`
	IsFenced  bool   `json:"is_fenced"`
	Stamp     string `json:"stamp"`
	Confirmed uint64 `json:"confirmed"`
	WALEnd    uint64 `json:"wal_end"`
	// HeldBytes is the WAL that the slot keeps. LimitBytes is negative if it may keep any amount.
	HeldBytes  int64  `json:"held_bytes"`
	LimitBytes int64  `json:"limit_bytes"`
	WALLevel   string `json:"wal_level"`
}

// probe reads the slot before the state, so a position that the log's own reader has confirmed is in that state.
func (c *Capture) probe(ctx context.Context, fenceAfter *uint64) (p Probe, state *store.State, err error) {
	state, err = c.log.Do(ctx, store.Call{Action: "probe", Arguments: map[string]*uint64{"fence_after": fenceAfter}, Result: &p})
	return p, state, err
}

// Probe describes the slot, and returns the log's state after that.
func (c *Capture) Probe(ctx context.Context) (Probe, *store.State, error) { return c.probe(ctx, nil) }

// BeingMade explains a slot that is active and not read.
const BeingMade = "a new replication slot is being made, which waits for every open transaction"

// Fault says why the slot cannot bring all that follows a place, or is empty.
func (p Probe) Fault(place *store.Slot) string {
	switch {
	case p.Stamp != place.Stamp:
		return "the database was restored or copied, or pgfeed's publications were changed"
	case !p.Exists:
		return "the replication slot was dropped, or lost in a failover"
	case p.IsInvalid:
		return "Postgres invalidated the replication slot, as when that holds more than max_slot_wal_keep_size"
	case p.Confirmed > place.LSN:
		return "the replication slot was moved on or made anew"
	}
	return ""
}

// Measure returns the backlog, the slot if the WAL is the capture, and the log's state after them.
func (c *Capture) Measure(ctx context.Context) (backlog inbox.Backlog, p Probe, state *store.State, err error) {
	if !c.knownSlot().IsRead() {
		if backlog, state, err = inbox.Measure(ctx, c.log); err != nil || state.Slot == nil {
			return backlog, p, state, err
		}
	}
	if p, state, err = c.Probe(ctx); err != nil || !state.Slot.IsRead() {
		return backlog, p, state, err
	}
	// What waits in the WAL is not known without reading it, and much of it may concern other tables.
	const bytesPerChange, ownAppend = 200, 32 << 10
	waiting, age := p.WALEnd-min(p.WALEnd, c.covered(state)), time.Duration(0)
	switch fence, _ := c.marks(); {
	case state.Slot.BehindAt != 0:
		age = time.Duration(state.Now()-state.Slot.BehindAt) * time.Microsecond
	case !p.IsRead && !state.IsStandby && waiting > ownAppend:
		age = time.Duration(state.Now()-state.Slot.StoredAt) * time.Microsecond
	case fence != nil && fence.lsn > c.covered(state) && time.Since(fence.at) > lateAfter:
		age = time.Since(fence.at)
	default:
		return inbox.Backlog{}, p, state, nil
	}
	return inbox.Backlog{Changes: int64(waiting / bytesPerChange), Seconds: max(age, 0).Seconds()}, p, state, nil
}
