package queue

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// fromNext is the start that goes on right after what a queue has lost.
const fromNext = "next"

// Resume restarts the filling of a queue that has lost its position, from the start that a request gives.
// With from=next, it gets all that the source has after what was lost, and nothing twice. Its items stay.
func (s *Store) Resume(ctx context.Context, name string, request reader.Request) error {
	start := params.Values(request)
	return s.retryChange(ctx, name, func(q storedQueue) error {
		if q.failure == nil && s.origins.isOfAnotherChain(q) {
			// This is how a queue follows its feed to a database that cannot go on from its cursor.
			q.failure = &lostPosition{}
		}
		if q.failure == nil {
			return &reader.Error{Code: reader.CodeConflict, Message: "the queue has not lost its position, and another start would miss or repeat events"}
		}
		if !slices.ContainsFunc(slices.Collect(maps.Values(start)), func(values []string) bool { return strings.TrimSpace(strings.Join(values, "")) != "" }) {
			return params.BadRequest("from", "say where to go on; from=next misses only what was lost, and repeats nothing")
		}
		stored, err := s.db.latestFilter(ctx, historySQL, q.id)
		if err != nil {
			return err
		}
		selection, err := s.source.load(ctx, stored)
		if err != nil {
			return err
		}
		if from, _ := start.Text("from"); strings.EqualFold(from, fromNext) && len(start) == 1 {
			return s.resumeNext(ctx, q, selection)
		}
		cursor, err := s.locateStart(ctx, selection, start)
		if err != nil {
			return err
		}
		// The latest filter holds for all that follows such a start.
		return s.writeStart(ctx, q, cursor, beginning, beginning)
	})
}

// locateStart takes a start, which may come with lists that the queue has already.
func (s *Store) locateStart(ctx context.Context, selection driver.Selection, start params.Values) (reader.Cursor, error) {
	query, err := s.source.parse(start)
	if err != nil {
		return reader.Cursor{}, err
	}
	if present := storedForm(selection); !isSame(merge(present, storedForm(query.Selection)), present) {
		return reader.Cursor{}, params.BadRequest("request", "this takes only a start; update the queue to change its filter")
	}
	query.Selection = selection
	cursor, _, err := s.source.hub.Locate(ctx, query)
	return cursor, err
}

func (s *Store) resumeNext(ctx context.Context, q storedQueue, selection driver.Selection) error {
	if q.failure.Next == "" {
		return params.BadRequest("from", "no start follows on from this queue's position; choose one, such as from=oldest or from=now")
	}
	// Several losses may come together, and pruning may have gone on. Each then names a later start.
	for next := q.failure.Next; ; {
		start, _ := url.ParseQuery(next) // A source has made it.
		cursor, err := s.locateStart(ctx, selection, params.Values(start))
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
	err := s.db.transactPatiently(ctx, func(tx *pgx.Batch) {
		tx.Queue(`
			UPDATE pgfeed.queues SET cursor = $5, position = $6, failure = NULL, filtered_after = $7, changed_after = least(changed_after, $8),
			       origins = CASE WHEN $9 = ANY (origins) THEN origins ELSE nullif(ARRAY[$9::text], '{NULL}') END, begins = least(begins, $10),
			       filter_revision = $4, revision = `+nextRevisionSQL+`
			WHERE `+unchangedFilterSQL+` RETURNING true`,
			q.id, q.revision, q.filterRevision, filterRevision, cursor.String(), cursor.WholeBlock(), handled, lastChange, s.origins.own.Load(), firstPosition(cursor)).Query(scanInto(&isWritten))
		tx.Queue(moveChangesSQL, q.id, lastChange+1, int64(never), lastChange, filterRevision)
		tx.Queue(announceSQL)
	})
	if err == nil && !isWritten {
		return errChangedMeanwhile
	}
	return s.db.forClient(err)
}
