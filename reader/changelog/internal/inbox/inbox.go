// Package inbox is the capture by triggers. Writers put each change into pgfeed.inbox, and this moves
// the transactions that have committed to the log.
//
// It works in rounds. A round first finds the transactions that have committed since the last, and then appends
// them in the order of their last rows. That agrees with the order of every row, since a second writer of a row
// waits for the first one's commit. Either part may take many steps. Several instances may work
// at once: all that one needs to go on from another's last append is in that segment's place.
package inbox

import (
	"context"
	"encoding/json"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// place is what a segment says of the inbox after it.
type place struct {
	// The last whole round began at SettledAt, in the run of Postgres that started at Run. It has left only the transactions in Unfinished.
	SettledAt  int64  `json:"settled_at,omitempty"`
	Run        int64  `json:"run,omitempty"`
	Unfinished string `json:"unfinished,omitempty"`
	// Open is a transaction that has been appended in part.
	Open *transaction `json:"open,omitempty"`
	// Slot is kept as it is, while the log joins a slot.
	Slot *store.Slot `json:"slot,omitempty"`
}

func placeOf(state *store.State) (p place) {
	_ = json.Unmarshal(state.Place, &p) // A log without a place has had no round.
	return p
}

// transaction names the rows that one has left in the inbox. Its id means nothing after a restore, so it comes with its run.
type transaction struct {
	Xact  int64 `json:"xact"`
	Run   int64 `json:"run"`
	After int64 `json:"after"`
	Last  int64 `json:"last"`
}

func (t transaction) is(other transaction) bool { return t.Xact == other.Xact && t.Run == other.Run }

// IsOpen reports whether a transaction of the inbox has been appended in part.
func IsOpen(state *store.State) bool { return placeOf(state).Open != nil }

// Capture is for one goroutine at a time.
type Capture struct {
	log *store.Log
	// round is nil between two.
	round *round
	// Until yieldsUntil, it leaves a backlog to the instance that has appended first. That is put off as long as the log's step moves.
	yieldsUntil time.Time
	// searchedAllAt is when it last looked for rows where none should be.
	searchedAllAt time.Time
}

// New returns the capture for a log.
func New(log *store.Log) *Capture { return &Capture{log: log, searchedAllAt: time.Now()} }

// Step does a bounded part of a round. ExpectsRows says that a commit has likely caused it.
func (c *Capture) Step(ctx context.Context, expectsRows bool) (progress store.Progress, err error) {
	if c.round != nil && c.round.epoch != c.log.Known().Epoch {
		c.round = nil
	}
	switch r := c.round; {
	case r == nil:
		progress, err = c.begin(ctx, expectsRows)
	case time.Now().Before(c.yieldsUntil):
		progress, err = c.watch(ctx)
	default:
		progress, err = c.goOn(ctx)
	}
	// After a crash, the ids that a round has found may be given again.
	if err != nil && !pgcode.Is(err, pgcode.LockNotAvailable, pgcode.Cancelled) {
		c.round = nil
	}
	return progress, err
}

func (c *Capture) begin(ctx context.Context, expectsRows bool) (store.Progress, error) {
	// Rows that were put into the inbox by hand, as from a backup of it alone, may lie where no round searches.
	const searchesAllEvery = time.Minute
	r := &round{began: time.Now(), search: search{IsThorough: time.Since(c.searchedAllAt) > searchesAllEvery}}
	if r.IsThorough {
		c.searchedAllAt = r.began
	}
	state, err := r.find(ctx, c.log, expectsRows)
	if err != nil {
		return store.Progress{}, err
	}
	if state.Slot.IsRead() {
		return store.Progress{}, nil
	}
	if state.IsStandby {
		return c.awaitPrimary(ctx)
	}
	r.epoch, r.beganAt, r.foundAt, c.round = state.Epoch, state.Now()-time.Since(r.began).Microseconds(), state.Clock, r
	if r.Unsearched != nil {
		return store.Progress{IsBehind: true}, nil
	}
	return c.move(ctx, state)
}

func (c *Capture) goOn(ctx context.Context) (store.Progress, error) {
	if c.round.Unsearched == nil {
		// A long round needs the database's clock and catalog anew.
		state, err := c.log.Recent(ctx, 50*time.Millisecond)
		if err != nil {
			return store.Progress{}, err
		}
		return c.move(ctx, state)
	}
	_, err := c.round.find(ctx, c.log, false)
	return store.Progress{IsBehind: true}, err
}

// watch follows another instance's appends, which would otherwise cost Postgres the same read twice.
func (c *Capture) watch(ctx context.Context) (store.Progress, error) {
	before := c.log.Known().Step
	if !pause.For(ctx, 10*time.Millisecond) {
		return store.Progress{}, ctx.Err()
	}
	state, err := c.log.Recent(ctx, 0)
	switch {
	case err != nil:
		return store.Progress{}, err
	case placeOf(state).SettledAt > c.round.foundAt:
		return c.end(0), nil
	case state.Step != before:
		c.yield()
	}
	return store.Progress{IsBehind: true}, nil
}

func (c *Capture) yield() { c.yieldsUntil = time.Now().Add(250 * time.Millisecond) }

// end closes a round whose transactions are all in the log.
func (c *Capture) end(transactions int) store.Progress {
	r := c.round
	c.round = nil
	if r.isCut {
		return store.Progress{IsBehind: true, Transactions: transactions}
	}
	return store.Progress{SettledAt: r.began, IsCommitting: r.IsCommitting, Transactions: transactions}
}

// move appends the round's next rows.
func (c *Capture) move(ctx context.Context, state *store.State) (store.Progress, error) {
	r, stored := c.round, placeOf(state)
	if state.Slot.IsRead() {
		c.round = nil
		return store.Progress{}, nil
	}
	// An idle database is not written to.
	if len(r.waiting) == 0 && stored.Open == nil && stored.Run == r.Run {
		return c.end(0), nil
	}
	b, left, err := r.nextBatch(ctx, c.log, state, stored.Open)
	if err != nil {
		return store.Progress{}, err
	}
	after := stored
	if after.Open = b.open; len(left) == 0 && b.open == nil && !r.isCut {
		after = place{SettledAt: r.beganAt, Run: r.Run, Unfinished: r.Unfinished, Slot: stored.Slot}
	}
	// Without rows, another instance has taken these transactions.
	if len(b.rows) > 0 || stored.Open != nil || stored.Run != after.Run {
		isAppended, err := b.append(ctx, c.log, state, after, stored.Open != nil)
		if err != nil {
			return store.Progress{}, err
		}
		if !isAppended {
			return c.lose(len(left) > 0 || b.open != nil), nil
		}
	}
	if r.waiting = left; len(left) > 0 || b.open != nil {
		return store.Progress{IsBehind: true, Transactions: b.done}, nil
	}
	if len(b.rows) == 0 {
		// The state may be from before the other instance's append.
		if _, err := c.log.Recent(ctx, 0); err != nil {
			return store.Progress{}, err
		}
	}
	return c.end(b.done), nil
}

// lose follows an append that another instance's has come before.
func (c *Capture) lose(isLong bool) store.Progress {
	if placeOf(c.log.Known()).SettledAt > c.round.foundAt {
		return c.end(0)
	}
	if isLong {
		c.yield()
	}
	return store.Progress{IsBehind: isLong}
}

// Pause has Postgres wait, while no writer notifies.
func (c *Capture) Pause(ctx context.Context, period time.Duration) error {
	_, err := c.log.Do(ctx, store.Call{Action: "hush", Arguments: map[string]int64{"millis": period.Milliseconds()}})
	return err
}
