package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// creationLock makes the count of queues exact.
const creationLock = 0x7067666565640003 // "pgfeed", 3

const createSQL = `
	WITH made AS (
		INSERT INTO pgfeed.queues (feed_name, name, source, is_anonymous, cursor, position, filter_values, filter_bytes, ` + settingsColumns + `, grouped_through, origins, begins)
		SELECT $1, $2, $3, $4, $5, $6, coalesce(cardinality($9::bytea[]), 0), $10, $11, $12, $13, $14, $15, $16, $17, $18::text, CASE WHEN $18 <> '' THEN 0 END,
		       nullif(ARRAY[$19::text], '{NULL}'), $20
		WHERE (SELECT count(*) FROM pgfeed.queues WHERE feed_name = $1) < $7 ON CONFLICT DO NOTHING RETURNING id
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
	subscription, err := set.take(params.Values(request), set)
	if err != nil {
		return "", err
	}
	if isAnonymous {
		name = strings.ToLower(rand.Text())
	}
	query, err := s.source.parse(subscription)
	if err := cmp.Or(checkName(name), err); err != nil {
		return "", err
	}
	if _, err := s.origins.prove(ctx); err != nil || s.origins.isOtherChain.Load() {
		return "", s.db.forClient(cmp.Or(err, s.origins.checkChain()))
	}
	start, stored, err := s.source.locate(ctx, query)
	if err == nil {
		err = s.source.checkGroupBy(ctx, stored, set.groupBy)
	}
	var values valueColumns
	values.add(stored, true)
	if err == nil && values.bytes > maxFilterBytes {
		err = errLargeFilter
	}
	if err != nil {
		// A worker that makes its queue at each start must hear "it exists", even once that start is pruned.
		return "", cmp.Or(s.conflict(ctx, name, query.Selection, set), err)
	}

	var taken, made bool
	err = s.db.transactPatiently(ctx, func(tx *pgx.Batch) {
		tx.Queue("SELECT pg_advisory_xact_lock($1)", int64(creationLock))
		tx.Queue("SELECT true FROM pgfeed.queues WHERE feed_name = $1 AND name = $2", s.db.feed, name).Query(scanInto(&taken))
		tx.Queue(createSQL, append([]any{
			s.db.feed, name, s.db.kind, isAnonymous, start.String(), start.WholeBlock(), s.options.MaxQueues, values.names, values.texts, values.bytes,
		}, append(set.fields(), s.origins.own.Load(), firstPosition(start))...)...).Query(scanInto(&made))
	})
	switch {
	case err != nil:
		return "", s.db.forClient(err)
	case taken:
		return "", cmp.Or(s.conflict(ctx, name, query.Selection, set), error(unavailable("the queue was there a moment ago; try again")))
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
func (s *Store) conflict(ctx context.Context, name string, selection driver.Selection, set settings) error {
	q, err := s.db.load(ctx, name)
	if err != nil {
		return nil
	}
	stored, err := s.db.latestFilter(ctx, historySQL, q.id)
	if err != nil {
		return err
	}
	if q.settings == set && s.meanTheSame(ctx, stored, selection) {
		return &reader.Error{Code: reader.CodeConflict, Same: true, Message: fmt.Sprintf("the queue %s exists, with this filter and these settings; watch it", name)}
	}
	return &reader.Error{Code: reader.CodeConflict, Message: fmt.Sprintf("the queue %s exists, with another filter or other settings; update it, or delete it first", name)}
}

// meanTheSame asks the database only if the two are spelled differently.
func (s *Store) meanTheSame(ctx context.Context, stored params.Values, typed driver.Selection) bool {
	present, err := s.source.parseStored(stored)
	if err != nil || isSame(storedForm(present), storedForm(typed)) {
		return err == nil
	}
	_, stored, badStored := s.source.locate(ctx, driver.Query{Selection: present})
	_, wanted, badTyped := s.source.locate(ctx, driver.Query{Selection: typed})
	return badStored == nil && badTyped == nil && isSame(stored, wanted)
}

// A deleted queue belongs to no feed. Its items may be many, so the upkeep removes them bit by bit.
const deleteSQL = `UPDATE pgfeed.queues q SET feed_name = '', source = '', name = id, cursor = '', filler = NULL, failure = '{}' `

// Delete removes a queue with all its items.
func (s *Store) Delete(ctx context.Context, name string) error {
	err := s.db.onQueue(ctx, name, func(tx *pgx.Batch) {
		tx.Queue(deleteSQL+"WHERE feed_name = $1 AND name = $2", s.db.feed, name)
	})
	s.upkeepDue.send()
	return err
}
