package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
)

// lostPosition is the column "failure".
type lostPosition struct {
	reader.Error
	// Next is the source's [reader.Error.Resume].
	Next string `json:"next,omitempty"`
	// Start is the one to resume with, once the orphans have been dealt with.
	Start string `json:"start,omitempty"`
}

// newLostPosition replaces the source's advice, which is for a stream.
func newLostPosition(lost *reader.Error, position int64) lostPosition {
	stored := lostPosition{Error: *lost, Next: lost.Resume}
	switch {
	case lost.HasOrphans:
		stored.Start = fmt.Sprint("start_block=", *lost.BlockNum)
		stored.Message = lost.Reason + "; the queue's items from there on have been parked. " +
			"Discard those, undo what your workers have done with that block and later ones, and resume the queue with " + stored.Start
	case lost.BlockNum != nil:
		stored.Message = fmt.Sprintf("%s; resume the queue with start_block=%d, which also queues again what it has had from there", lost.Reason, *lost.BlockNum)
		if lost.Resume != "" {
			stored.Message += ", or with from=" + fromNext + " to do without the difference"
		}
	case lost.Resume != "":
		stored.Message = lost.Reason + "; to queue all that follows, and nothing twice, resume the queue with from=" + fromNext
	default:
		stored.Message = fmt.Sprintf("%s; the queue has all through position %d, and you must resume it with a start of your choice", cmp.Or(lost.Reason, lost.Message), position)
	}
	return stored
}

// shown returns nil for nil.
func (l *lostPosition) shown() *reader.Error {
	if l == nil {
		return nil
	}
	shown := l.Error
	// Where rows were missed, to go on without them is a choice and no advice.
	if shown.Resume = l.Start; l.Next != "" && l.BlockNum == nil {
		shown.Resume = "from=" + fromNext
	}
	return &shown
}

// losePosition ends the queue's stream for good, and its watchers hear of that
// when it is empty. Any other instance is asked first, since this one may have
// been given the wrong database, or one with less history.
func (f *filler) losePosition(ctx context.Context, lost error) error {
	failure, _ := errors.AsType[*reader.Error](lost)
	if failure.BlockNum != nil && *failure.BlockNum < f.begins {
		// To resume any earlier would queue events that nobody has asked for.
		own := *failure
		own.BlockNum, own.Reason = &f.begins, fmt.Sprintf("%s, and the queue began with block %d", own.Reason, f.begins)
		failure = &own
	}
	if f.lostAt.IsZero() {
		f.lostAt = time.Now()
	}
	hasOtherFiller := f.members.roster().hasOtherFiller(f.members.id)
	if failure.HasOrphans {
		// Workers would take them while another instance was asked.
		if err := f.parkOrphans(ctx, *failure.BlockNum); err != nil {
			return err
		}
	} else if hasOtherFiller && !f.isLostElsewhere && time.Since(f.lostAt) < secondOpinionTime {
		f.known.Store(&stall{Reason: cannotFill + failure.Message, Filling: true, Lost: true})
		f.members.beatDue.send()
		return nil
	}

	defer f.upkeepDue.send()
	return f.db.transact(ctx, func(tx *pgx.Batch) {
		var name string
		tx.Queue(`UPDATE pgfeed.queues SET failure = $3::text::json, filler = NULL WHERE `+unchangedSQL+` AND cursor = $4 RETURNING name`,
			f.queue, f.revision.Load(), encodeJSON(newLostPosition(failure, f.at.WholeBlock())), f.cursor).Query(forEach([]any{&name}, func() {
			f.db.logger.Warn("a queue can no longer be filled", "queue", name, "error", failure)
		}))
		tx.Queue(announceSQL)
	})
}

// A fork below the final block can undo events that are already items.

const orphanBatch = 10_000

// parkOrphansSQL takes the last items first, so that none of them is let go by the parking of one before it in its group.
const parkOrphansSQL = `
	WITH q AS (
		SELECT id FROM pgfeed.queues WHERE ` + unchangedSQL + ` AND cursor = $3 FOR NO KEY UPDATE
	), orphans AS (
		DELETE FROM pgfeed.queue_items USING unnest(ARRAY(
			SELECT place FROM pgfeed.queue_items WHERE queue = (SELECT id FROM q) AND position >= $4 ORDER BY place DESC LIMIT $6)) wanted
		WHERE ` + atWantedSQL + `
		RETURNING queue, id, added_at, attempts, message, group_key, $5::bytea, event_id, position
	), parked AS (
		INSERT INTO pgfeed.queue_parked SELECT * FROM orphans
	), explained AS (
		UPDATE pgfeed.queue_parked SET reason = $5 WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM pgfeed.queue_parked WHERE queue = (SELECT id FROM q) AND position >= $4 AND reason IS DISTINCT FROM $5 LIMIT $6))
		RETURNING 1
	)
	SELECT $6 IN ((SELECT count(*) FROM orphans), (SELECT count(*) FROM explained))`

// parkOrphans sets aside the items from a block on, also those that are leased.
func (f *filler) parkOrphans(ctx context.Context, lowest int64) (err error) {
	reason := fmt.Appendf(nil, "it may be an orphan, since the source's final events from block %d on may have changed", lowest)
	for more := true; more && err == nil; {
		err = f.db.transactPatiently(ctx, func(tx *pgx.Batch) {
			tx.Queue(parkOrphansSQL, f.queue, f.revision.Load(), f.cursor, lowest, reason, orphanBatch).Query(scanInto(&more))
		})
	}
	return err
}

// findOrphans verifies the cursor of a full queue, which has no subscription to do that. It returns only an error that tells of orphans.
func (f *filler) findOrphans(ctx context.Context) error {
	if !f.source.traits.MayUndoFinal || f.cursor == "" || time.Since(f.checkedAt) < progressInterval {
		return nil
	}
	f.checkedAt = time.Now()
	_, _, err := f.source.hub.Locate(ctx, driver.Query{Start: driver.After(f.at)})
	if lost, _ := errors.AsType[*reader.Error](err); lost != nil && lost.HasOrphans {
		return err
	}
	return nil
}
