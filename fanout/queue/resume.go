package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/reader"
)

// fromNext is the start that goes on right after what a queue has lost.
const fromNext = "next"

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
		stored.Message = lost.Cause + "; the queue's items from there on have been parked. " +
			"Discard those, undo what your workers have done with that block and later ones, and resume the queue with " + stored.Start
	case lost.BlockNum != nil:
		stored.Message = fmt.Sprintf("%s; resume the queue with start_block=%d, which also queues again what it has had from there", lost.Cause, *lost.BlockNum)
		if lost.Resume != "" {
			stored.Message += ", or with from=" + fromNext + " to do without the difference"
		}
	case lost.Resume != "":
		stored.Message = lost.Cause + "; to queue all that follows, and nothing twice, resume the queue with from=" + fromNext
	default:
		stored.Message = fmt.Sprintf("%s; the queue has all through position %d, and you must resume it with a start of your choice", cmp.Or(lost.Cause, lost.Message), position)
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

// Resume restarts the filling of a queue that has lost its position, from the start that a request gives.
// With from=next, it gets all that the source has after what was lost, and nothing twice. Its items stay.
func (s *Store) Resume(ctx context.Context, name string, start reader.Request) error {
	return s.retryChange(ctx, name, func(q storedQueue) error {
		if q.failure == nil && s.isOfAnotherChain(q) {
			// This is how a queue follows its feed to a database that cannot go on from its cursor.
			q.failure = &lostPosition{}
		}
		if q.failure == nil {
			return &reader.Error{Code: reader.CodeConflict, Message: "the queue has not lost its position, and another start would miss or repeat events"}
		}
		if !slices.ContainsFunc(slices.Collect(maps.Values(start)), func(values []string) bool { return strings.TrimSpace(strings.Join(values, "")) != "" }) {
			return reader.BadRequest("from", "say where to go on; from=next misses only what was lost, and repeats nothing")
		}
		filter, err := s.latestFilter(ctx, historySQL, q.id)
		if err == nil {
			filter, err = s.filterOf(s.resolve(ctx, filter))
		}
		if err != nil {
			return err
		}
		if from, _ := start.Text("from"); strings.EqualFold(from, fromNext) && len(start) == 1 {
			return s.resumeNext(ctx, q, filter)
		}
		request := merge(filter, start)
		if given, err := s.filterOf(request); err == nil && !isSame(given, filter) {
			return reader.BadRequest("request", "this takes only a start; update the queue to change its filter")
		}
		cursor, _, err := s.findStart(ctx, request)
		if err != nil {
			return err
		}
		// The latest filter holds for all that follows such a start.
		return s.writeStart(ctx, q, cursor, beginning, beginning)
	})
}

func (s *Store) resumeNext(ctx context.Context, q storedQueue, filter reader.Request) error {
	if q.failure.Next == "" {
		return reader.BadRequest("from", "no start follows on from this queue's position; choose one, such as from=oldest or from=now")
	}
	// Several losses may come together, and pruning may have gone on. Each then names a later start.
	for next := q.failure.Next; ; {
		start, _ := url.ParseQuery(next) // A source has made it.
		cursor, _, err := s.findStart(ctx, merge(filter, reader.Request(start)))
		if lost, _ := errors.AsType[*reader.Error](err); lost != nil && lost.Resume != "" && lost.Resume != next {
			next = lost.Resume
			continue
		}
		if err != nil {
			return err
		}
		handled := min(q.filteredAfter, cursor.Block)
		if q.failure.Code == reader.CodeHistoryUnavailable {
			// What is left of the history may begin before the queue's position.
			handled = max(q.filteredAfter, q.position)
		}
		// A change of filter keeps its place, unless the source has gone back behind that.
		return s.writeStart(ctx, q, cursor, handled, cursor.Final)
	}
}

// writeStart makes a queue pass over the positions up to handled, and moves any change of filter that lies after lastChange to there.
func (s *Store) writeStart(ctx context.Context, q storedQueue, cursor reader.Cursor, handled, lastChange int64) error {
	var isWritten bool
	filterRevision := rand.Int64()
	err := s.transactPatiently(ctx, func(tx *pgx.Batch) {
		tx.Queue(`
			UPDATE pgfeed.queues SET cursor = $5, position = $6, failure = NULL, filtered_after = $7, changed_after = least(changed_after, $8),
			       origins = CASE WHEN $9 = ANY (origins) THEN origins ELSE nullif(ARRAY[$9::text], '{NULL}') END, begins = least(begins, $10),
			       filter_revision = $4, revision = `+nextRevisionSQL+`
			WHERE `+unchangedFilterSQL+` RETURNING true`,
			q.id, q.revision, q.filterRevision, filterRevision, cursor.String(), cursor.WholeBlock(), handled, lastChange, s.origin.Load(), firstPosition(cursor)).Query(scanInto(&isWritten))
		tx.Queue(moveChangesSQL, q.id, lastChange+1, int64(never), lastChange, filterRevision)
		tx.Queue(announceSQL)
	})
	if err == nil && !isWritten {
		return errChangedMeanwhile
	}
	return s.forClient(err)
}
