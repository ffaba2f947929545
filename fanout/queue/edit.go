package queue

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/reader"
)

const (
	// A filter may have as many values as a subscription.
	maxFilterValues = 100_000
	maxFilterBytes  = 16 << 20
	// maxRemovedBytes bounds the values that a queue keeps only because it has yet to reach their removal.
	maxRemovedBytes = 2 * maxFilterBytes
)

var (
	errLargeFilter = reader.BadRequest("request", "a queue's filter takes at most %d values and 16 MiB", maxFilterValues)
	errManyChanges = unavailable("the queue has yet to reach too many changes of its filter, as when it is full or stalled; drain it, and try again")
)

// edit is a change of a queue's filter that the source has checked.
type edit struct {
	values valueColumns
	// after is the last position for which the earlier filter holds.
	after int64
	// isWhole says that it was made from the whole filter, and so holds only if that is still the same.
	isWhole bool
	// outcome has all the lists of the new filter, though maybe not all their values.
	outcome reader.Request
}

// replaceLists plans a change that replaces some lists, and removes those that it names with nil. It returns nil if that makes no difference.
func (s *Store) replaceLists(ctx context.Context, q storedQueue, changes reader.Request) (*edit, error) {
	stored, err := s.latestFilter(ctx, historySQL, q.id)
	if err != nil {
		return nil, err
	}
	present, err := s.filterOf(s.resolve(ctx, stored))
	if err != nil {
		return nil, err
	}
	merged := maps.Clone(present)
	for name, values := range changes {
		merged[name] = values
		if _, isSet := present[name]; values == nil && !isSet {
			if err := s.checkRemoval(name, present, changes); err != nil {
				return nil, err
			}
		}
		if values == nil {
			delete(merged, name)
		}
	}
	typed, err := s.filterOf(merged)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		// No confirmations are the same as none given.
		if typed[name] == nil && name != nameConfirmations {
			return nil, reader.BadRequest(name, "it is neither a filter nor a setting; only a queue that has lost its position takes a new start, by resume")
		}
	}
	now, next, err := s.findStart(ctx, merged)
	if err != nil {
		return nil, err
	}
	e := &edit{after: now.WholeBlock(), isWhole: true, outcome: next}
	e.values.add(without(next, stored), true)
	e.values.add(without(stored, next), false)
	if e.values.names == nil && q.isCanonical {
		return nil, nil
	}
	return e, nil
}

// checkRemoval takes a filter that the queue does not have. A misspelt name would leave
// the one that was meant in force without a word, but a request may be sent twice.
func (s *Store) checkRemoval(name string, present, changes reader.Request) error {
	if _, err := s.filterOf(reader.Request{name: {}}); err != nil && strings.Contains(err.Error(), "unknown name") {
		return err
	}
	for _, other := range slices.Sorted(maps.Keys(present)) {
		if _, isChanged := changes[other]; !isChanged && strings.HasPrefix(name, wherePrefix) && strings.HasPrefix(other, wherePrefix) {
			return reader.BadRequest(fmt.Sprintf("%.64s", name), "the queue has no such filter, but it has %s", other)
		}
	}
	return nil
}

// editLists plans a change that adds and removes values. The source checks them beside a sample of the other lists, so no list is read whole.
func (s *Store) editLists(ctx context.Context, q storedQueue, add, remove reader.Request) (*edit, error) {
	sample, err := s.latestFilter(ctx, sampleSQL, q.id)
	if err != nil {
		return nil, err
	}
	e := &edit{outcome: sample}
	removed, err := s.spell(ctx, e, remove)
	if err != nil && reader.Classify(err) == reader.Blocked {
		return s.removeRefused(ctx, q, add, remove, err)
	}
	if err != nil {
		return nil, err
	}
	added, err := s.spell(ctx, e, add)
	if err != nil {
		return nil, err
	}
	for name, rest := range without(added, without(added, removed)) {
		return nil, reader.BadRequest(name, "%.128q is both added and removed; give one of the two", rest[0])
	}
	e.values.add(added, true)
	e.values.add(removed, false)
	e.outcome = merge(sample, added)
	return e, nil
}

// removeRefused takes out values that the source no longer accepts, such as a table that is gone. That needs the whole lists.
func (s *Store) removeRefused(ctx context.Context, q storedQueue, add, remove reader.Request, refusal error) (*edit, error) {
	stored, err := s.latestFilter(ctx, historySQL, q.id)
	if err != nil {
		return nil, err
	}
	removed, err := s.filterOf(s.resolve(ctx, remove))
	if err != nil || len(removed) == 0 || len(without(removed, stored)) > 0 {
		return nil, refusal
	}
	rest := without(stored, removed)
	for name := range merge(removed, add) {
		if rest[name] = append(rest[name], add[name]...); stored[name] == nil || rest[name] == nil {
			return nil, refusal
		}
	}
	return s.replaceLists(ctx, q, rest)
}

// spell returns values for an edit's lists as they are stored, and moves the edit to the present.
func (s *Store) spell(ctx context.Context, e *edit, typed reader.Request) (reader.Request, error) {
	if len(typed) == 0 {
		return nil, nil
	}
	names, spelled := slices.Sorted(maps.Keys(e.outcome)), reader.Request{}
	for name, values := range typed {
		i := slices.Index(names, name)
		if i < 0 {
			i = slices.IndexFunc(names, func(stored string) bool { return strings.EqualFold(stored, strings.ReplaceAll(name, `"`, "")) })
		}
		if strings.EqualFold(name, nameConfirmations) {
			return nil, reader.BadRequest(nameConfirmations, "it is one number and no list; give it in the query string")
		}
		// Without the list, the queue takes every value. To begin one here would narrow it.
		if i < 0 {
			return nil, reader.BadRequest(fmt.Sprintf("%.64s", name), "the queue has no such list, and has [%s]; to begin one, give it whole", strings.Join(names, ", "))
		}
		if strings.Trim(strings.Join(values, ""), ", \t") == "" {
			return nil, reader.BadRequest(names[i], "the list is empty; give the values to add or remove")
		}
		spelled[names[i]] = append(spelled[names[i]], values...)
	}
	now, canonical, err := s.findStart(ctx, merge(e.outcome, spelled))
	for name := range spelled {
		spelled[name] = canonical[name]
	}
	e.after = now.WholeBlock()
	return spelled, err
}

// editSQL writes the values $6 to $8 unless they break a limit, and then gives the filter the revision $4.
// Positions never go back, so a filler that has reached one change need not look for another before it.
const editSQL = `
	WITH q AS (
		SELECT greatest(changed_after, $5::bigint, 0) AS after, filter_values, filter_bytes, removed_bytes FROM pgfeed.queues WHERE ` + unchangedFilterSQL + `
	), given AS MATERIALIZED (
		SELECT name, value, is_added, (
			SELECT ctid FROM pgfeed.queue_filters f WHERE queue = $1 AND f.name = v.name AND digest = sha256(v.value) AND removed_after IS NULL LIMIT 1) AS address
		FROM q, unnest($6::bytea[], $7::bytea[], $8::boolean[]) v (name, value, is_added)
	), effective AS (
		SELECT *, CASE WHEN is_added THEN 1 ELSE -1 END AS sign FROM given WHERE is_added = (address IS NULL)
	), outcome AS (
		SELECT after, filter_values + added AS filter_values, filter_bytes + added_bytes AS filter_bytes, removed_bytes + removed AS removed_bytes, differs, (
			SELECT name FROM (SELECT name, count(*) FROM effective WHERE $3::bigint IS NULL GROUP BY name HAVING NOT bool_or(is_added)) shrunk
			WHERE (SELECT true FROM pgfeed.queue_filters f WHERE queue = $1 AND f.name = shrunk.name AND removed_after IS NULL OFFSET count LIMIT 1) IS NULL
			LIMIT 1) AS emptied
		FROM q, (SELECT coalesce(sum(sign), 0), coalesce(sum(sign * length(value)), 0), coalesce(sum(length(value)) FILTER (WHERE NOT is_added), 0), count(*) > 0
		         FROM effective) sums (added, added_bytes, removed, differs)
	), verdict AS (
		SELECT *, filter_values > $10 OR filter_bytes > $11 AS is_large, removed_bytes > $12 AS has_many_changes FROM outcome
	), allowed AS (
		SELECT * FROM verdict WHERE emptied IS NULL AND NOT is_large AND NOT has_many_changes AND (differs OR $9)
	), added AS (
		INSERT INTO pgfeed.queue_filters SELECT $1, name, value, sha256(value), $4, after FROM allowed, effective WHERE is_added
	), removed AS (
		UPDATE pgfeed.queue_filters SET removed_after = (SELECT after FROM allowed) WHERE ctid = ANY (ARRAY(SELECT address FROM allowed, effective WHERE NOT is_added))
	), counted AS (
		UPDATE pgfeed.queues SET (filter_revision, changed_after, filter_values, filter_bytes, removed_bytes, is_canonical)
		                       = ($4, a.after, a.filter_values, a.filter_bytes, a.removed_bytes, true)
		FROM allowed a WHERE id = $1
	)
	SELECT emptied, is_large, has_many_changes FROM verdict`

// write gives the filter a revision, and sets refusal if it does not. Without isForced, an edit that changes nothing writes nothing.
func (e *edit) write(tx *pgx.Batch, q storedQueue, revision int64, isForced bool, refusal *error) {
	var (
		expected                *int64
		emptied                 []byte
		isLarge, hasManyChanges bool
	)
	if e.isWhole {
		expected = &q.filterRevision
	}
	*refusal = errChangedMeanwhile
	tx.Queue(editSQL, q.id, q.revision, expected, revision, e.after, e.values.names, e.values.texts, e.values.isAdded, isForced,
		maxFilterValues, maxFilterBytes, maxRemovedBytes,
	).Query(forEach([]any{&emptied, &isLarge, &hasManyChanges}, func() {
		switch *refusal = nil; {
		case emptied != nil:
			*refusal = reader.BadRequest(string(emptied), "the list would be empty, and nothing was changed; keep a value in it, or delete the queue")
		case isLarge:
			*refusal = errLargeFilter
		case hasManyChanges:
			*refusal = errManyChanges
		}
	}))
}
