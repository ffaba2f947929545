package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// creationLock makes the count of queues exact.
const creationLock = 0x7067666565640003 // "pgfeed", 3

const createSQL = `
	WITH made AS (
		INSERT INTO pgfeed.queues (feed, name, source, is_anonymous, cursor, position, filter_values, filter_bytes, ` + settingsColumns + `, grouped_through, origins, begins)
		SELECT $1, $2, $3, $4, $5, $6, coalesce(cardinality($9::bytea[]), 0), $10, $11, $12, $13, $14, $15, $16, $17, $18::text, CASE WHEN $18 <> '' THEN 0 END,
		       nullif(ARRAY[$19::text], '{NULL}'), $20
		WHERE (SELECT count(*) FROM pgfeed.queues WHERE feed = $1) < $7 ON CONFLICT DO NOTHING RETURNING id
	), filtered AS (
		INSERT INTO pgfeed.queue_filters SELECT id, name, value, sha256(value), 0, -1 FROM made, unnest($8::bytea[], $9::bytea[]) given (name, value)
	)
	SELECT true FROM made`

// Create makes a queue from a subscription's names and the queue's own, and
// returns its name. An empty name makes one up. Whatever is committed after
// Create returns reaches the queue. Like all the store's errors, its own are a
// [*reader.Error] or ctx's.
func (s *Store) Create(ctx context.Context, name string, request reader.Request) (string, error) {
	isAnonymous := name == ""
	set := s.defaultSettings(isAnonymous)
	subscription, err := set.take(request, set)
	if err != nil {
		return "", err
	}
	if isAnonymous {
		name = strings.ToLower(rand.Text())
	}
	if err := cmp.Or(checkName(name), checkForQueue(subscription)); err != nil {
		return "", err
	}
	if _, err := s.proveOrigin(ctx); err != nil || s.isStranger.Load() {
		return "", s.forClient(cmp.Or(err, s.checkChain()))
	}
	start, filter, err := s.findStart(ctx, subscription)
	if err == nil {
		subscription = filter
		_, err = s.group(ctx, filter, set.groupBy)
	}
	var values valueColumns
	values.add(filter, true)
	bytes := len(slices.Concat(values.texts...))
	if bytes > maxFilterBytes {
		err = errLargeFilter
	}
	if err != nil {
		// A worker that makes its queue at each start must hear "it exists", even once that start is pruned.
		return "", cmp.Or(s.conflict(ctx, name, subscription, set), err)
	}

	var taken, made bool
	err = s.transactPatiently(ctx, func(tx *pgx.Batch) {
		tx.Queue("SELECT pg_advisory_xact_lock($1)", int64(creationLock))
		tx.Queue("SELECT true FROM pgfeed.queues WHERE feed = $1 AND name = $2", s.options.Feed, name).Query(scanInto(&taken))
		tx.Queue(createSQL, append([]any{
			s.options.Feed, name, s.hub.Kind(), isAnonymous, start.String(), start.WholeBlock(), s.options.MaxQueues, values.names, values.texts, bytes,
		}, append(set.fields(), s.origin.Load(), firstPosition(start))...)...).Query(scanInto(&made))
	})
	switch {
	case err != nil:
		return "", s.forClient(err)
	case taken:
		return "", cmp.Or(s.conflict(ctx, name, subscription, set), error(unavailable("the queue was there a moment ago; try again")))
	case !made:
		return "", &reader.Error{Code: reader.CodeConflict, Message: fmt.Sprintf(
			"the server has its limit of %d queues (--max-queues); delete one first", s.options.MaxQueues)}
	}
	s.upkeepDue.send()
	return name, nil
}

// firstPosition is the first of which a queue that starts at a cursor can get events.
func firstPosition(start reader.Cursor) int64 { return max(start.WholeBlock()+1, start.Floor) }

// conflict returns the refusal of a queue that exists, or nil if there is none.
func (s *Store) conflict(ctx context.Context, name string, request reader.Request, set settings) error {
	q, err := s.load(ctx, name)
	if err != nil {
		return nil
	}
	stored, err := s.latestFilter(ctx, historySQL, q.id)
	if err != nil {
		return err
	}
	if q.settings == set && s.meanTheSame(ctx, stored, request) {
		return &reader.Error{Code: reader.CodeConflict, Same: true, Message: fmt.Sprintf("the queue %s exists, with this filter and these settings; watch it", name)}
	}
	return &reader.Error{Code: reader.CodeConflict, Message: fmt.Sprintf("the queue %s exists, with another filter or other settings; update it, or delete it first", name)}
}

// meanTheSame compares the filters of two requests, and not their starts.
func (s *Store) meanTheSame(ctx context.Context, stored, typed reader.Request) bool {
	stored, badStored := s.filterOf(stored)
	typed, badTyped := s.filterOf(typed)
	if badStored != nil || badTyped != nil {
		return false
	}
	if isSame(stored, typed) {
		return true
	}
	_, stored, badStored = s.findStart(ctx, stored)
	_, typed, badTyped = s.findStart(ctx, typed)
	return badStored == nil && badTyped == nil && isSame(stored, typed)
}

// storedQueue is a queue's row.
type storedQueue struct {
	id, revision, filterRevision int64
	kind                         string
	settings
	isAnonymous, isCanonical bool
	// The queue has all through its position, and takes nothing up to filteredAfter.
	position, filteredAfter int64
	cursor                  string
	failure                 *lostPosition
}

func (s *Store) load(ctx context.Context, name string) (q storedQueue, err error) {
	if checkName(name) != nil {
		return q, errNotFound
	}
	err = s.persist(ctx, patience, func() error {
		return s.fetch(ctx, pgtx.Query{
			SQL: `SELECT id, revision, filter_revision, source, is_anonymous, is_canonical, position, filtered_after, cursor, failure, ` + settingsColumns + `
			      FROM pgfeed.queues WHERE feed = $1 AND name = $2`,
			Arguments: []any{s.options.Feed, name},
			Read: scanInto(append([]any{
				&q.id, &q.revision, &q.filterRevision, &q.kind, &q.isAnonymous, &q.isCanonical, &q.position, &q.filteredAfter, &q.cursor, &q.failure,
			}, q.fields()...)...),
		})
	})
	if err == nil && q.id == 0 {
		return q, errNotFound
	}
	return q, s.forClient(err)
}

// A deleted queue belongs to no feed. Its items may be many, so the upkeep removes them bit by bit.
const deleteSQL = `UPDATE pgfeed.queues q SET feed = '', source = '', name = id, cursor = '', filler = NULL, failure = '{}' `

// Delete removes a queue with all its items.
func (s *Store) Delete(ctx context.Context, name string) error {
	err := s.onQueue(ctx, name, func(tx *pgx.Batch) {
		tx.Queue(deleteSQL+"WHERE feed = $1 AND name = $2", s.options.Feed, name)
	})
	s.upkeepDue.send()
	return err
}

// onQueue runs a transaction about one queue, and fails if there is none of that name.
func (s *Store) onQueue(ctx context.Context, name string, queue func(*pgx.Batch)) error {
	if checkName(name) != nil {
		return errNotFound
	}
	var found bool
	err := s.transactPatiently(ctx, func(tx *pgx.Batch) {
		tx.Queue("SELECT true FROM pgfeed.queues WHERE feed = $1 AND name = $2", s.options.Feed, name).Query(scanInto(&found))
		queue(tx)
	})
	if err == nil && !found {
		return errNotFound
	}
	return s.forClient(err)
}

var errNotFound = &reader.Error{
	Code: reader.CodeNotFound, Message: "there is no such queue: it was never made, was deleted, or went unwatched for its idle_ttl",
}
