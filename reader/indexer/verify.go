package indexer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// errNeedsQuery ends a verification that has no transaction to measure blocks in.
var errNeedsQuery = errors.New("the window does not reach back to the cursor")

// blocksIn measures what the window does not have, as for a client that has been away for long.
func (s *stream) blocksIn(ctx context.Context, db *pgtx.Tx, w *window, after, through int64) ([]block, error) {
	if _, isKnown := w.digest(after, through); isKnown {
		return w.between(after, through), nil
	}
	if db == nil {
		return nil, errNeedsQuery
	}
	return survey{db, s.catalog}.measure(ctx, after, through, true)
}

func (s *stream) digestOf(ctx context.Context, db *pgtx.Tx, w *window, after, through int64) (uint64, error) {
	if digest, isKnown := w.digest(after, through); isKnown {
		return digest, nil
	}
	blocks, err := s.blocksIn(ctx, db, w, after, through)
	digest, _ := sumUp(blocks)
	return digest, err
}

// Verify may be given no transaction, and then fails where it would need one.
func (s *stream) Verify(ctx context.Context, db *pgtx.Tx, w *window, at position) (batch reader.Batch, readOn bool, err error) {
	ahead := reader.Batch{State: reader.Ahead, Status: s.source.statusOf(w.standing)}
	// On a standby the head may only be late, unless this instance has seen it higher.
	isLate := w.standby && (at.final > w.final || at.Block > w.head) && !slices.ContainsFunc(w.orphans, at.holdsIn)
	switch {
	case at.generation != s.source.generation || at.firsts != nil && len(at.firsts) != len(w.firsts):
		return batch, false, generationChanged(at, "the tables in the indexer's file are not those that the cursor was made with")
	case at.final > w.head || isLate && (at.Block > w.head || w.final < at.anchorAfter):
		return ahead, false, nil
	case w.final < at.anchorAfter && w.promised < at.final:
		return batch, false, generationChanged(at, fmt.Sprintf(
			"the final block has moved back from %d to %d, and nothing shows that the rows between are unchanged", at.final, w.final))
	}
	if err := s.checkPruning(w, at, at.WholeBlock()); err != nil {
		return batch, false, err
	}

	isAnchored, err := s.isAnchored(ctx, db, w, at)
	unfinal := ^at.unfinal
	if err == nil && isAnchored && at.Block <= w.head {
		unfinal, err = s.digestOf(ctx, db, w, at.final, at.Block)
	}
	switch {
	case err != nil:
		return batch, false, err
	case isLate && (!isAnchored && at.final > w.final):
		return ahead, false, nil
	case !isAnchored:
		return batch, false, generationChanged(at, fmt.Sprintf(
			"the rows up to block %d, which was final, are not those that the cursor was made with, as after a deeper reorg or a deployment with other rows", at.final))
	case unfinal != at.unfinal:
		batch, err = s.fork(w, at)
		return batch, false, err
	}
	batch = s.batchAt(w, at.Place, at.final)
	batch.End = withMark(batch.End, at.mark)
	return batch, batch.State == reader.More, s.checkMark(ctx, db, w, at)
}

// checkMark fails if a place within an old block is no longer that of the same row, so that the rest of the block would come wrong.
func (s *stream) checkMark(ctx context.Context, db *pgtx.Tx, w *window, at position) error {
	if at.mark == 0 {
		return nil
	}
	var mark *int64
	if err := db.QueryRow(ctx, s.catalog.markSQL, at.Block, at.Seq).Scan(&mark); err != nil || mark != nil && *mark == at.mark {
		return err
	}
	if w.wasPrunedAfter(at.firsts, at.Block-1, at.Block) {
		return historyUnavailable(at.Block + 1)
	}
	return generationChanged(at, fmt.Sprintf("the rows of block %d, which was final, are not those that the cursor was made with, as after a deployment with other rows", at.Block))
}

func (s *stream) isAnchored(ctx context.Context, db *pgtx.Tx, w *window, at position) (bool, error) {
	if slices.ContainsFunc(w.rewrites, func(r rewrite) bool { return r.block <= min(at.final, at.Block) && at.madeAt < r.at }) {
		return false, nil
	}
	if w.oldest != nil && *w.oldest > at.anchorAfter+1 || w.wasPrunedAfter(at.firsts, at.anchorAfter, at.final) {
		return true, nil
	}
	blocks, err := s.blocksIn(ctx, db, w, at.anchorAfter, at.final)
	anchor, tally := sumUp(blocks)
	return anchor == at.anchor || at.shape != w.shape && tally == at.tally, err
}

// fork moves a stream back to before the first block that has changed, or else to its final block.
func (s *stream) fork(w *window, at position) (reader.Batch, error) {
	kept, exact := at.final, at.Block == at.final+1
	if i := slices.IndexFunc(w.orphans, at.holdsIn); i >= 0 && w.from <= at.final {
		kept, exact = min(w.forkFrom(w.orphans[i], at.final, sameDigest), at.Block)-1, true
	}
	// Pruning alters a digest too.
	if err := s.checkPruning(w, at, kept); err != nil {
		return reader.Batch{}, err
	}
	if !s.reversible {
		return reader.Batch{}, reader.BadRequest("cursor", "it lies in a block that was orphaned; an irreversible stream cannot go on from there")
	}
	batch := s.batchAt(w, reader.EndOf(kept), at.final)
	batch.Events, batch.State = []*reader.Event{reader.NewForkOf(batch.End, exact)}, reader.More
	return batch, nil
}

// checkPruning fails if rows after a block may be gone.
func (s *stream) checkPruning(w *window, at position, after int64) error {
	// A quiet table that has lost its last row looks as if all that is final had been pruned. Nobody prunes that within moments of its commit.
	const moment = 10 * time.Second
	hasKeptUp := s.tipPlace == at.Place && time.Since(s.atTipAt) < moment
	// A first row that was not yet final may also have been orphaned.
	mayBePruned := at.final
	if w.seenAt-at.madeAt > moment.Milliseconds() {
		mayBePruned = max(at.final, w.final)
	}
	// The other tables' rows give a block's their places, and alone can tell of pruning in a table that was empty.
	needsAll := at.WholeBlock() != at.Block && at.mark == 0
	for i, earlier := range at.firsts {
		needsAll = needsAll || earlier == noBlock && s.has(s.catalog.tables[i].Name)
	}

	oldest := *cmp.Or(w.oldest, new(int64(noBlock)))
	for i, earlier := range at.firsts {
		first := w.firsts[i]
		// All that is known is that pruning has stopped before the first row that it has left.
		if w.oldest == nil && (needsAll || s.has(s.catalog.tables[i].Name)) && earlier <= mayBePruned && first > earlier && (first <= w.final || !hasKeptUp) {
			oldest = min(oldest, first, w.final+1)
		}
	}
	if oldest == noBlock || oldest <= after+1 {
		return nil
	}
	return historyUnavailable(oldest)
}

func historyUnavailable(oldest int64) error {
	return &reader.Error{
		Code: reader.CodeHistoryUnavailable, Oldest: oldest,
		Cause: fmt.Sprintf("the indexer's tables now begin at block %d", oldest), Resume: "from=oldest",
		Message: fmt.Sprintf("the indexer's tables now begin at block %d; start there or later, and have it keep more if clients stay away this long", oldest),
	}
}

func generationChanged(at position, cause string) error {
	err := &reader.Error{Code: reader.CodeGenerationChanged, Cause: cause, Message: cause + "; start again at a block that you trust"}
	// Within a block, no start would neither miss nor repeat a row.
	if at.WholeBlock() == at.Block {
		err.Resume = fmt.Sprint("start_block=", at.Block+1)
	}
	return err
}

// present lets a stream go on with a tail's events only if both stand on one branch, which its first visit must show.
func (s *stream) present(from, to reader.Cursor, picked []*reader.Event) (messages []*reader.Event, end reader.Cursor, ok bool) {
	if s.rows != nil && slices.ContainsFunc(picked, s.lacksColumn) {
		return nil, from, false
	}
	if from.Floor = 0; from != s.presented {
		// This source has made both cursors.
		own, _ := decodePosition(from)
		shared, _ := decodePosition(to)
		w := s.source.window.Load()
		if own.Block > own.final && (!own.holdsIn(w) || !shared.holdsIn(w)) {
			return nil, from, false
		}
	}
	s.presented = to
	return picked, to, true
}
