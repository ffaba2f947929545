package iotaindexer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// choose asks each field's index for its next transactions in a range, and goes by
// the one that gets furthest. So the rarest field sets the pace, whichever it is.
func (s *stream) choose(ctx context.Context, db *pgtx.Tx, v view, left choice, limit int) (choice, error) {
	if !slices.ContainsFunc(indexedFields, s.filter.Has) {
		all := left.cutTo(int64(limit))
		all.dense = true
		for tx := all.first; tx <= all.through; tx++ {
			all.numbers = append(all.numbers, tx)
		}
		return v.partitions.limit(all), nil
	}

	search := left
	// A page starts with a narrow span, and a few lookups cost the same however far they leap.
	if !left.isBack || !s.hasFewValues() {
		search = search.cutTo(s.Span.Width())
	}
	var unproven choice
	if v.hasLevels() {
		var provable int64
		unproven, provable = s.source.whole.plan(v, left)
		search = search.endAt(provable)
	}

	var (
		best   choice
		leader *filter.Field
	)
	began := time.Now()
	for _, field := range indexedFields {
		if !s.filter.Has(field) {
			continue
		}
		found, err := s.findBy(ctx, db, v, field, search, limit)
		if err != nil {
			return choice{}, err
		}
		if leader == nil || found.width() > best.width() || found.width() == best.width() && len(found.numbers) < len(best.numbers) {
			best, leader = found, field
		}
	}
	if best.width() < search.width() {
		s.Span.Filled(best.width())
	} else {
		s.Span.Exhausted(time.Since(began))
	}
	best = v.partitions.limit(best)
	if slices.Contains(eventFields, leader) {
		if err := checkEventsKept(ctx, db, v, best); err != nil {
			return choice{}, err
		}
	}
	if !v.hasLevels() || unproven.through < best.first {
		return best, nil
	}
	return best, s.source.whole.prove(ctx, db, v, unproven.first, min(unproven.through, best.through))
}

func (s *stream) hasFewValues() bool {
	const few = 32
	return !slices.ContainsFunc(indexedFields, func(field *filter.Field) bool { return len(s.filter.Values(field)) > few })
}

// findBy returns the transactions that can pass one field, as far into a range as one statement may look.
func (s *stream) findBy(ctx context.Context, db *pgtx.Tx, v view, field *filter.Field, found choice, limit int) (choice, error) {
	indexes := indexesFor(field, s.filter)
	switch field {
	case objects:
		removals := indexes[0]
		removals.table, found = v.removalsIn(found)
		indexes = append(indexes, removals)
	case eventTypes, modules:
		found = v.partitions.narrow(found)
	}
	numbers, err := lookUp(ctx, db, v, indexes, found, limit)
	if len(numbers) == limit {
		found = found.endAt(numbers[limit-1])
	}
	slices.Sort(numbers)
	found.numbers = slices.Compact(numbers)
	return found, err
}

// checkEventsKept catches events that were never written, and a pruner without
// watermarks that has dropped a partition of events and not yet that of transactions.
func checkEventsKept(ctx context.Context, db *pgtx.Tx, v view, c choice) error {
	var tx int64
	err := db.QueryRow(ctx, `
		SELECT tx_sequence_number FROM transactions
		WHERE tx_sequence_number BETWEEN $1 AND $2 AND cardinality(events) > 0
		  AND tx_sequence_number <= (SELECT coalesce(min(tx_sequence_number) - 1, $2) FROM events WHERE tx_sequence_number BETWEEN $1 AND $2)
		ORDER BY 1 DESC LIMIT 1`, c.first, c.through).Scan(&tx)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	if err != nil {
		return err
	}
	return &missingRows{v, "events", tx}
}

// index is a way to find transactions, and the values to find them by.
type index struct {
	table string
	// columns lead the index, and arrays has the values of each.
	columns []string
	arrays  []any
}

// indexTables has a field's table for each length of its paths.
var indexTables = map[*filter.Field][]string{
	senders:    {"tx_senders"},
	recipients: fieldTables[recipients],
	functions:  fieldTables[functions],
	objects:    fieldTables[objects],
	modules:    {"events", "events"},
}

func indexesFor(field *filter.Field, f filter.Filter) (indexes []index) {
	switch field {
	case kinds:
		return []index{{"tx_kinds", []string{"tx_kind"}, []any{kindNumbers(f.Values(kinds))}}}
	case addresses:
		wanted := []any{rawAddresses(f.Values(addresses))}
		return []index{{"tx_senders", senders.Columns, wanted}, {"tx_recipients", recipients.Columns, wanted}}
	case eventTypes:
		return []index{{"events", []string{"event_type"}, []any{f.Values(eventTypes)}}}
	}
	for depth, columns := range filter.ByLength(f.In(field).Paths(), len(field.Columns)) {
		if columns == nil {
			continue
		}
		// Every path begins with an address, which is stored as bytes.
		found := index{indexTables[field][depth], field.Columns[:depth+1], []any{rawAddresses(columns[0])}}
		for _, names := range columns[1:] {
			found.arrays = append(found.arrays, names)
		}
		indexes = append(indexes, found)
	}
	if field == objects {
		indexes = append(indexes, index{fieldTables[objects][1], indexes[0].columns, indexes[0].arrays})
	}
	return indexes
}

// typesSQL steps through the index from each stored type to the next, to find
// those that begin as a wanted one does. No character of a type sorts after "~".
const typesSQL = `(
	WITH RECURSIVE stored (event_type, bound) AS (
		SELECT (SELECT event_type FROM events WHERE %[2]s AND event_type ~>=~ prefix AND event_type ~<~ (prefix || '~')
		        ORDER BY event_type USING ~<~ LIMIT 1), prefix || '~' FROM %[1]s prefix
		UNION
		SELECT (SELECT event_type FROM events WHERE %[2]s AND event_type ~>~ stored.event_type AND event_type ~<~ bound
		        ORDER BY event_type USING ~<~ LIMIT 1), bound FROM stored WHERE stored.event_type IS NOT NULL
	) SELECT DISTINCT event_type FROM stored)`

// lookUp returns the first numbers, up to limit, that the indexes have in a range. They may repeat.
func lookUp(ctx context.Context, db *pgtx.Tx, v view, indexes []index, search choice, limit int) ([]int64, error) {
	// The best plan depends on the range, so the statement is not prepared.
	arguments := []any{pgx.QueryExecModeCacheDescribe, search.first, search.through, limit}
	selects := make([]string, len(indexes))
	// With a narrower range, each step from one type to the next would pass over the rest of its partition.
	from, through := v.partitions.around(search.first, search.through)
	inPartitions := fmt.Sprintf("tx_sequence_number BETWEEN %d AND %d", from, through)
	for i, index := range indexes {
		selects[i] = index.sql(len(arguments), inPartitions, search)
		arguments = append(arguments, index.arrays...)
	}
	rows, err := db.Query(ctx, strings.Join(selects, " UNION ALL ")+" ORDER BY 1 "+search.direction()+" LIMIT $3", arguments...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowTo[int64])
}

func (i index) sql(firstParameter int, inPartitions string, search choice) string {
	if i.table == "transactions" {
		return fmt.Sprintf(effectsSQL, fmt.Sprintf("$%d::bytea[]", firstParameter), search.direction())
	}
	var parameters, conditions []string
	for n, column := range i.columns {
		parameters = append(parameters, fmt.Sprintf("$%d::%s[]", firstParameter+n, columnTypes[column]))
		conditions = append(conditions, fmt.Sprintf("%s = wanted.%[1]s", column))
	}
	// With a plain "=" the planner may walk the index on the number alone, in the hope of an early match.
	conditions[0] = fmt.Sprintf("%s = ANY (ARRAY[wanted.%[1]s])", i.columns[0])
	columns, values := strings.Join(i.columns, ", "), "unnest("+strings.Join(parameters, ", ")+")"
	order := strings.Join(i.columns, " "+search.direction()+", ") + " " + search.direction()
	if columns == "event_type" {
		values, order = fmt.Sprintf(typesSQL, values, inPartitions), "event_type USING ~<~"
		if search.isBack {
			order = "event_type USING ~>~"
		}
	}
	return fmt.Sprintf(`
		SELECT tx_sequence_number FROM %s wanted (%s) CROSS JOIN LATERAL (
			SELECT tx_sequence_number FROM %s WHERE %s AND tx_sequence_number BETWEEN $1 AND $2
			ORDER BY %s, tx_sequence_number %s LIMIT $3) found`, values, columns, i.table, strings.Join(conditions, " AND "), order, search.direction())
}

var columnTypes = map[string]string{
	"sender": "bytea", "recipient": "bytea", "package": "bytea", "object_id": "bytea",
	"module": "text", "func": "text", "event_type": "text", "tx_kind": "smallint",
}
