package inbox

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// search is the argument and the result of pgfeed.find_transactions.
type search struct {
	IsThorough   bool    `json:"is_thorough,omitempty"`
	IsCommitting bool    `json:"is_committing,omitempty"`
	Run          int64   `json:"run,omitempty"`
	Unfinished   string  `json:"unfinished,omitempty"`
	Unsearched   *string `json:"unsearched"`
}

// round has the transactions that had committed as it began, and are not in the log yet.
type round struct {
	search
	epoch string
	// began is by this machine's clock. By the database's, its snapshot was taken between beganAt and foundAt.
	began            time.Time
	beganAt, foundAt int64
	// waiting is in order once the search has ended. isCut says that later transactions had no room, and are left to the next round.
	waiting []transaction
	isCut   bool
	// whole, unless it is nil, has all their rows.
	whole *batch
}

// maxWaiting bounds a round's memory, to twice this many transactions.
const maxWaiting = 1 << 20

// find goes on with the search. With readsRows it tries for all the round's rows too.
func (r *round) find(ctx context.Context, log *store.Log, readsRows bool) (*store.State, error) {
	page := struct {
		search
		Found [][3]int64 `json:"found"`
		Step  int64      `json:"step"`
	}{search: search{IsCommitting: r.IsCommitting}}
	call, read := store.Call{Action: "find", Arguments: r.search, Result: &page}, &batch{}
	if known := log.Known(); readsRows && known != nil {
		call.Then = []pgtx.Query{read.queryFound(known.Encoding)}
	}
	state, err := log.Do(ctx, call)
	if err != nil {
		return nil, err
	}
	r.search = page.search
	for _, found := range page.Found {
		r.waiting = append(r.waiting, transaction{Xact: found[0], Run: found[1], Last: found[2]})
	}
	var asFound []transaction
	if len(read.rows) > 0 {
		asFound = slices.Clone(r.waiting)
	}
	if r.Unsearched == nil || len(r.waiting) > 2*maxWaiting {
		r.sort()
	}
	// Under a later state than the search's own, another instance may have appended these rows.
	if asFound != nil && state.Step == page.Step && read.arrange(asFound, r.waiting) {
		r.whole = read
	}
	return state, nil
}

// sort puts the transactions of earlier runs first, since a copy of the database may have given out their rows' ids again.
func (r *round) sort() {
	rank := func(t transaction) int {
		if t.Run == r.Run {
			return 1
		}
		return 0
	}
	slices.SortFunc(r.waiting, func(a, b transaction) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Last, b.Last), cmp.Compare(a.Xact, b.Xact))
	})
	if r.waiting = slices.Compact(r.waiting); len(r.waiting) > maxWaiting {
		r.waiting, r.isCut = r.waiting[:maxWaiting], true
	}
}

// next returns about as many transactions as a batch can take. The ids of their last rows tell how many rows they have.
func (r *round) next() []transaction {
	count := min(1, len(r.waiting))
	for count < min(len(r.waiting), BatchRows) && r.waiting[count-1].Last-r.waiting[0].Last < BatchRows {
		count++
	}
	return r.waiting[:count]
}

// nextBatch returns the rows that follow in the log, whose open transaction may be nil, and the transactions that are left after them.
func (r *round) nextBatch(ctx context.Context, log *store.Log, state *store.State, open *transaction) (b *batch, left []transaction, err error) {
	if b, r.whole = r.whole, nil; b != nil && open == nil {
		return b, nil, nil
	}
	next := r.next()
	offered := slices.Clone(next)
	if open != nil {
		offered = slices.Insert(slices.DeleteFunc(offered, open.is), 0, *open)
	}
	switch b, err = readBatch(ctx, log, state, offered); {
	case err != nil:
		return nil, nil, err
	case b.done == len(offered):
		return b, r.waiting[len(next):], nil
	case b.done == 0:
		return b, r.waiting, nil
	}
	return b, r.waiting[slices.IndexFunc(next, offered[b.done].is):], nil
}
