package wal

import (
	"context"
	"slices"

	"github.com/pgfeed/pgfeed/reader/changelog/internal/inbox"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// place is what a segment says of the slot after it.
type place struct {
	Slot store.Slot `json:"slot"`
}

// append stores the transactions that are whole. Without any, it stores most of what it has of a large one, or else only its position.
func (r *slotReader) append(ctx context.Context) error {
	d := r.pending
	transactions, count := d.transactions[:d.whole], 0
	if d.whole == 0 && d.isFull() {
		transactions = d.transactions
	}
	var awaits store.IDs
	for _, t := range transactions {
		awaits, count = append(awaits, t.xid), count+t.items
	}
	if err := r.resolve(ctx, d.items[:count], awaits); err != nil {
		return err
	}
	if err := r.resolveDescriptions(ctx, d.items[:count]); err != nil {
		return err
	}
	wanted, err := r.readInbox(ctx, d.items[:count], awaits)
	if err != nil {
		return err
	}
	if d.whole == 0 && wanted != nil {
		count = inbox.SafeCut(wanted)
	}

	// Only appends change shapes, so any later state with the same step will do.
	state := r.log.Known()
	if state.Epoch != r.base.Epoch || state.Step != r.base.Step {
		return errOvertaken
	}
	w := r.log.NewWriter(state, count)
	rows, err := r.spell(ctx, w, state, count, wanted)
	if err != nil {
		return err
	}
	if d.whole > 0 && transactions[0].items == 0 {
		w.Commit()
	}
	if err := inbox.Write(ctx, r.log, w, rows, d.whole); err != nil {
		return err
	}
	after := r.placeAfter(state, count)
	isAppended, err := w.Append(ctx, place{after}, store.Consumed{
		Ranges: rangesOf(d.items[:count], func(*item) bool { return true }), Awaits: awaits, Partitions: inbox.CountPartitions(rows, state.Catalog),
	})
	if err != nil {
		return err
	}
	if r.base = r.log.Known(); !isAppended || r.base.Step != state.Step+1 || r.base.Epoch != state.Epoch {
		return errOvertaken
	}
	clear(rows)
	r.rows = rows
	d.drop(count)
	return nil
}

func (r *slotReader) placeAfter(state *store.State, count int) store.Slot {
	d, after := r.pending, *state.Slot
	after.LSN, after.OpenCommit, after.OpenChanges, after.StoredAt, after.BehindAt = d.passed, 0, 0, state.Now(), 0
	switch {
	case d.whole > 0:
		last := d.transactions[d.whole-1]
		if after.LSN = last.end; d.isFull() || after.StoredAt-last.at > lateAfter.Microseconds() {
			after.BehindAt = last.at
		}
	case count > 0:
		open := d.transactions[0]
		after.OpenCommit, after.OpenChanges, after.BehindAt = open.commit, d.items[count-1].number, open.at
	}
	return after
}

// rangesOf names the rows of the inbox among some items that meet a test.
func rangesOf(items []item, test func(*item) bool) (ranges store.Ranges) {
	for i := range items {
		it := &items[i]
		if it.relation != nil || !test(it) {
			continue
		}
		if last := len(ranges) - 1; last >= 0 && ranges[last][0] == it.row.xact && ranges[last][1] == it.row.run && ranges[last][3] < it.row.id {
			ranges[last][3] = it.row.id
		} else {
			ranges = append(ranges, [4]int64{it.row.xact, it.row.run, it.row.id - 1, it.row.id})
		}
	}
	return ranges
}

// readInbox returns a row for each item, which is empty unless the item is a row of the inbox that counts. It returns nil if none is wanted.
func (r *slotReader) readInbox(ctx context.Context, items []item, awaits store.IDs) ([]inbox.Row, error) {
	ranges := rangesOf(items, func(it *item) bool { return it.isWanted })
	if ranges == nil {
		return nil, nil
	}
	found, err := inbox.Read(ctx, r.log, r.base, ranges, awaits)
	if err != nil {
		return nil, err
	}
	byName := make(map[inboxRow]*inbox.Row, len(found))
	for i := range found {
		of := ranges[found[i].Of]
		byName[inboxRow{of[0], of[1], found[i].ID}] = &found[i]
	}
	rows := make([]inbox.Row, len(items))
	for i := range items {
		// After ENABLE TRIGGER ALL, each change of a table comes both ways, and from the WAL first.
		it, row := &items[i], byName[items[i].row]
		isDouble := func(from *relation) bool { return from.RelationID == row.Origin && from.table == row.Change.Table }
		if it.isWanted && row != nil && (row.Change.Key == nil || !slices.ContainsFunc(it.fromWAL, isDouble)) {
			rows[i] = *row
		}
	}
	return rows, nil
}

// spell returns the rows of the first items. Wanted is the result of [slotReader.readInbox].
func (r *slotReader) spell(ctx context.Context, w *store.Writer, state *store.State, count int, wanted []inbox.Row) (_ []inbox.Row, err error) {
	s := newSpeller(w, state, r.rows)
	for i, of := range r.pending.owners(count) {
		it, at := &r.pending.items[i], r.pending.transactions[of].at
		if it.relation != nil {
			err = s.addChange(it, of, at)
		} else {
			var row inbox.Row
			if wanted != nil {
				row = wanted[i]
			}
			row.Of, row.Change.WrittenAt = of, at
			err = s.addInboxRow(row)
		}
		if err != nil {
			return nil, err
		}
	}
	return s.rows, r.finish(ctx, s)
}
