package changelog

import (
	"context"
	"math/bits"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// tail reads every change and notice from now on, for all subscribers at the tip.
type tail struct{ logReader }

// A tail's notices and commits have these keys. Neither can be a table's name or an op.
const (
	noticeKey = "!notice"
	commitKey = "!commit"
)

var everything = scan{condition: func(*filter.Arguments) string { return "true" }, columns: driver.IncludeOld | driver.IncludeContext, stopsAtSchema: true}

func (s *source) Tail(bool) driver.Tail {
	t := &tail{}
	t.logReader = s.newLogReader(t)
	return t
}

func (t *tail) Prepare(ctx context.Context, starting bool) (err error) {
	// The sequencer reports a failure to number, and the tail reads what there is.
	if starting && t.source.recentFailure() == nil {
		_, _ = t.source.catchUp(ctx)
	}
	t.encoding, err = t.source.encoding(ctx)
	return err
}

func (t *tail) Look(ctx context.Context, db *pgtx.Tx, at *position) (view, error) {
	return t.look(ctx, db, at, everything)
}

func (t *tail) Locate(ctx context.Context, db *pgtx.Tx, v view) (driver.Batch, error) {
	after, err := timeOfNow(ctx, db)
	if err != nil {
		return driver.Batch{}, err
	}
	return t.startAfter(ctx, db, v, after, nil)
}

func (t *tail) Verify(_ context.Context, _ *pgtx.Tx, v view, at position) (batch driver.Batch, readOn bool, err error) {
	state := t.stateAt(v, at)
	return v.batch(at, state), state == driver.More, v.verify(at)
}

func (t *tail) Shortcut(ctx context.Context, at position, maxBytes int) (batch driver.Batch, done bool, err error) {
	c, done, err := t.readSmall(ctx, at, everything, maxBytes)
	if c != nil {
		err = c.view.verify(at)
	}
	if err != nil || !done {
		return driver.Batch{}, false, err
	}
	return t.finish(c), true, nil
}

func (t *tail) Chunk(ctx context.Context, db *pgtx.Tx, v view, at position, maxBytes int) (driver.Batch, error) {
	c := t.newChunk(v, at, everything, maxBytes)
	if err := t.readLog(ctx, db, c); err != nil {
		return driver.Batch{}, err
	}
	return t.finish(c), nil
}

// finish gives a chunk's events their keys, and reckons with the forms that subscribers will make of them.
func (t *tail) finish(c *chunk) driver.Batch {
	const entryBytes = 512
	otherForms := bits.OnesCount32(t.source.formsInUse.Load() &^ 1)
	for _, event := range c.events {
		change, isChange := event.Value.(*Change)
		if !isChange {
			event.Keys = []string{noticeKey}
			continue
		}
		extra := len(change.entry.change.Old) + len(change.entry.change.Context)
		event.Keys = filter.Sorted([]string{tables.Key(change.Table), ops.Key(change.Op)})
		event.ValueBytes = entryBytes + extra + otherForms*(len(event.JSON)+extra)
	}
	if ended := c.from.openTx; ended != 0 && ended != c.at.openTx {
		// A subscriber may wait for this commit although nothing else in the batch concerns it.
		commit := newMessage(typeCommit, c.at.cursor(c.view.head.seq), Commit{Tx: ended})
		commit.Keys = []string{commitKey}
		c.events = append(c.events, commit)
	}
	return c.batch(c.events, c.at)
}
