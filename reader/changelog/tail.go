package changelog

import (
	"context"
	"math/bits"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// tail reads every change and notice from now on, for all subscribers at the tip.
type tail struct{ logReader }

// A tail's notices and commits have these keys, and a notice also its table's name after the first. None can be a table's name or an op.
const (
	noticeKey = "!notice"
	commitKey = "!commit"
)

// tailAge is how old a tail's state may be. The sequencer or a new subscriber has usually just read it.
const tailAge = 100 * time.Millisecond

func (s *source) Tail(bool) driver.Tail { return &tail{logReader{source: s}} }

func (t *tail) Start(ctx context.Context) (driver.Batch, error) {
	return t.read(ctx, tailAge, func(state *store.State) (driver.Batch, error) {
		return t.batch(state, nil, positionOf(state.Head)), nil
	})
}

func (t *tail) Read(ctx context.Context, after reader.Cursor, maxBytes int) (driver.Batch, error) {
	from, err := decodePosition(after)
	if err != nil {
		return driver.Batch{}, err
	}
	return t.read(ctx, tailAge, func(state *store.State) (driver.Batch, error) {
		if isAhead(state, from) {
			return t.batch(state, nil, from), nil
		}
		start, err := t.locate(ctx, state, from)
		if err != nil {
			return driver.Batch{}, err
		}
		var events []*driver.Event
		room := maxBytes
		end, err := t.walk(ctx, state, start, nil, func(b *store.Block, i, to int) (int, bool) {
			madeBytes := 0
			defer func() { t.source.log.Charge(b, madeBytes) }()
			for ; i < to && room > 0 && len(events) < t.source.options.HistoryRows; i++ {
				if event := t.eventOf(state, b, i, &madeBytes); event != nil {
					events, room = append(events, event), room-len(event.JSON)-len(b.Entries[i].Old)
				}
			}
			return i, i == to
		})
		if len(events) > 0 {
			// Without this a guard leaves the batch to its stream's own read, which meets the error.
			_, _ = t.source.vouch(ctx, state, time.Time{}, nil)
		}
		at := positionOf(end)
		if ended := from.openTx; ended != 0 && ended != at.openTx {
			// A subscriber may wait for this commit although nothing else in the batch concerns it.
			commit := newMessage(typeCommit, at.cursor(state.Head.Seq), Commit{Tx: ended})
			commit.Keys = []string{commitKey}
			events = append(events, commit)
		}
		batch := t.batch(state, events, at)
		batch.Forms = bits.OnesCount32(t.source.formsInUse.Load()&^1) + t.source.views.Count()
		return batch, err
	})
}

// eventOf returns nil for a change that nobody gets.
func (t *tail) eventOf(state *store.State, b *store.Block, i int, madeBytes *int) *driver.Event {
	if stored := &b.Entries[i]; stored.Notice != nil {
		event := noticeMessage(state, stored, nil, positionOf(b.Before(i+1)).cursor(state.Head.Seq))
		event.Keys = []string{noticeKey, noticeKey + " " + stored.Table}
		return event
	}
	if e := entryOf(state, b, i); e != nil {
		return e.event(0, madeBytes)
	}
	return nil
}
