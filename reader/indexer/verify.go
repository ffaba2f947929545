package indexer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/params"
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
	return measurer{db, s.catalog}.measure(ctx, after, through, true)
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
func (s *stream) Verify(ctx context.Context, db *pgtx.Tx, w *window, at position) (batch driver.Batch, readOn bool, err error) {
	if at.isFormat2 && at.generation == s.source.generation {
		at.edition = s.source.edition
	}
	if at.edition != s.source.edition {
		if db == nil {
			return batch, false, errNeedsQuery
		}
		// A cursor may also have had an integration's rows before that was listed.
		batch, err = s.carryOver(ctx, db, w, at)
		if !errors.Is(err, errOtherRows) {
			return batch, false, err
		}
	}
	ahead := driver.Batch{State: driver.Ahead, Status: s.source.statusOf(w.indexerStatus)}
	// On a standby the head may only be late, unless this instance has seen it higher.
	isLate := w.standby && at.Block > w.head && !slices.ContainsFunc(w.orphans, at.holdsIn)
	if at.final > w.head || w.kept < at.anchorAfter || isLate {
		return ahead, false, nil
	}
	if w.oldest > at.WholeBlock()+1 {
		return batch, false, historyUnavailable(w.oldest)
	}

	err = s.checkFinalRows(ctx, db, w, at)
	// While the indexer's final block is back, it may yet write the same rows again.
	if err != nil && reader.Classify(err) == reader.LostPosition && w.reported < at.final {
		return ahead, false, nil
	}
	unfinal := ^at.unfinal
	if err == nil && at.Block <= w.head {
		unfinal, err = s.digestOf(ctx, db, w, at.final, at.Block)
	}
	switch {
	case err != nil:
		return batch, false, err
	case unfinal != at.unfinal:
		batch, err = s.fork(w, at)
		return batch, false, err
	}
	batch = s.batchAt(w, at.Place, at.final)
	batch.End, batch.IsBlank = withMark(batch.End, at.mark), at.anchor == 0 || w.oldest > at.anchorAfter+1
	return batch, batch.State == driver.More, cmp.Or(s.checkMark(ctx, db, at), s.checkDigits(ctx, db, at))
}

// checkMark fails if a place within an old block is no longer that of the same row, so that the rest of the block would come wrong.
func (s *stream) checkMark(ctx context.Context, db *pgtx.Tx, at position) error {
	if at.mark == 0 {
		return nil
	}
	var mark *int64
	if err := db.QueryRow(ctx, s.catalog.markSQL, at.Block, at.Seq).Scan(&mark); err != nil || mark != nil && *mark == at.mark {
		return err
	}
	return generationChanged(fmt.Sprintf("the rows of block %d, which was final, are not those that the cursor was made with, as after a deployment with other rows", at.Block))
}

// checkDigits fails if other rows of its block come before a place now that digits are sorted as numbers.
func (s *stream) checkDigits(ctx context.Context, db *pgtx.Tx, at position) error {
	if !at.isFormat2 || at.WholeBlock() == at.Block || !s.catalog.sortsText {
		return nil
	}
	var hasMoved bool
	err := db.QueryRow(ctx, `SELECT coalesce(max(seq) > $2, false) FROM (SELECT seq FROM (`+s.catalog.numberedSQL("= $1::bigint", noRows)+
		`) numbered ORDER BY `+s.catalog.markedSQL+` LIMIT $2::bigint + 1) had`, at.Block, at.Seq).Scan(&hasMoved)
	if err != nil || !hasMoved {
		return err
	}
	return rowsDiffer(at.Block, false, "the cursor lies within a block whose rows were sorted wrongly")
}

// fork moves a stream back to before the first block that has changed, or else to its final block.
func (s *stream) fork(w *window, at position) (driver.Batch, error) {
	kept, exact := at.final, at.Block == at.final+1
	if i := slices.IndexFunc(w.orphans, at.holdsIn); i >= 0 && w.from <= at.final {
		kept, exact = min(w.forkFrom(w.orphans[i], at.final, sameDigest), at.Block)-1, true
	}
	// Pruning alters a digest too.
	if w.oldest > kept+1 {
		return driver.Batch{}, historyUnavailable(w.oldest)
	}
	if !s.reversible {
		return driver.Batch{}, params.BadRequest("cursor", "it lies in a block that was orphaned; an irreversible stream cannot go on from there")
	}
	batch := s.batchAt(w, reader.EndOf(kept), at.final)
	batch.Events, batch.State = []*driver.Event{driver.NewFork(batch.End, exact)}, driver.More
	return batch, nil
}

func historyUnavailable(oldest int64) error {
	return &reader.Error{
		Code: reader.CodeHistoryUnavailable, Oldest: oldest,
		Reason: fmt.Sprintf("the indexer's tables now begin at block %d", oldest), Resume: "from=oldest",
		Message: fmt.Sprintf("the indexer's tables now begin at block %d; start there or later, and have it keep more if clients stay away this long", oldest),
	}
}

func generationChanged(cause string) error {
	return &reader.Error{Code: reader.CodeGenerationChanged, Reason: cause, Message: cause + "; start again at a block that you trust"}
}

// present lets a stream go on with a tail's events only if both stand on one branch, which its first visit must show.
func (s *stream) present(from, to reader.Cursor, picked []*driver.Event) (messages []*driver.Event, end reader.Cursor, ok bool) {
	if s.rows != nil && !s.shown(picked) {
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
