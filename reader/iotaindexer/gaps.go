package iotaindexer

import (
	"context"
	"sync"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// Once an indexer's level is raised again, its watermarks pass over what it left unwritten, and an index that has nothing there
// looks like one without a match. So a filtered read counts the rows of tx_senders, which has one for each transaction.

// stretchSize is how many transactions one read counts at most.
const stretchSize = 1 << 16

// stretch names the transactions from number*stretchSize on.
type stretch struct {
	chain  uint64
	number int64
}

// wholeStretches has, for each stretch, the first transaction that is not known to follow its beginning without a gap.
// So an instance counts old transactions only once.
type wholeStretches struct{ next sync.Map }

func (w *wholeStretches) nextIn(s stretch) int64 {
	if next, isKnown := w.next.Load(s); isKnown {
		return next.(int64)
	}
	return s.number * stretchSize
}

// plan returns the next transactions of a range that are yet to be counted, which lie in one stretch, and how far a read gets by counting those.
func (w *wholeStretches) plan(v view, left choice) (unproven choice, reach int64) {
	if !left.isBack {
		unproven = w.firstUnproven(v, left.first)
		return unproven, unproven.through
	}
	unproven = w.lastUnproven(v, left.first, left.through)
	return unproven, w.lastUnproven(v, left.first, unproven.first-1).through + 1
}

func (w *wholeStretches) firstUnproven(v view, first int64) choice {
	for s := (stretch{v.tip.chain, first / stretchSize}); ; s.number++ {
		if found := w.unprovenIn(s, first); found.width() > 0 {
			return found
		}
	}
}

// lastUnproven returns an empty range just below first if all are counted.
func (w *wholeStretches) lastUnproven(v view, first, through int64) choice {
	for s := (stretch{v.tip.chain, through / stretchSize}); s.number >= first/stretchSize; s.number-- {
		if found := w.unprovenIn(s, first); found.first <= min(found.through, through) {
			return found.endAt(through)
		}
	}
	return choice{first: first, through: first - 1}
}

func (w *wholeStretches) unprovenIn(s stretch, first int64) choice {
	return choice{first: max(first, w.nextIn(s)), through: (s.number+1)*stretchSize - 1}
}

// prove fails if the indexer has left out one of the transactions, which lie in one stretch.
func (w *wholeStretches) prove(ctx context.Context, db *pgtx.Tx, v view, from, through int64) error {
	if from > through {
		return nil
	}
	const inRange = " FROM tx_senders WHERE tx_sequence_number BETWEEN $1 AND $2"
	var count int64
	if err := db.QueryRow(ctx, "SELECT count(*)"+inRange, from, through).Scan(&count); err != nil {
		return err
	}
	if count > through-from {
		if s := (stretch{v.tip.chain, from / stretchSize}); from == w.nextIn(s) {
			w.next.Store(s, through+1)
		}
		return nil
	}
	// The last row that lacks its successor is the one before the last gap.
	missing := &missingRows{view: v, table: "tx_senders"}
	err := db.QueryRow(ctx, `
		SELECT coalesce(max(number), $1 - 1) + 1 FROM (
			SELECT tx_sequence_number AS number, lead(tx_sequence_number, 1, $2 + 1) OVER (ORDER BY tx_sequence_number) AS next`+inRange+`
		) present WHERE next > number + 1`, from, through).Scan(&missing.tx)
	if err != nil {
		return err
	}
	return missing
}

// missingRows is the error for a transaction that lacks a row in a table. [missingRows.explain] turns it into one for a client.
type missingRows struct {
	view  view
	table string
	tx    int64
}

func (m *missingRows) Error() string { return "a transaction lacks its row in " + m.table }

// explain tells rows that may yet be written from those that are gone although no watermark says so.
func (m *missingRows) explain(ctx context.Context, db *pgtx.Tx) error {
	v := m.view
	v.firstTx = m.tx + 1
	if !v.hasLevels() {
		return v.historyUnavailable(ctx, db)
	}
	if last := v.watermarks[m.table].Last; last == nil || m.tx > *last {
		return notWritten(m.table)
	}
	err := db.QueryRow(ctx, "SELECT coalesce(min(tx_sequence_number), $1) FROM tx_senders WHERE tx_sequence_number >= $1", v.firstTx).Scan(&v.firstTx)
	if err != nil {
		return err
	}
	return v.historyUnavailable(ctx, db)
}
