package iotaindexer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
)

// choice is the transactions to load: all from first to through that can match.
type choice struct {
	first, through int64
	// numbers rise. They are dense if every transaction is among them.
	numbers []int64
	dense   bool
}

// choose asks each field's index for its next transactions, and goes by the one
// that gets furthest. So the rarest field sets the pace, whichever it is.
func (s *stream) choose(ctx context.Context, db *pgtx.Tx, v view, first int64, limit int) (choice, error) {
	if !slices.ContainsFunc(indexedFields, s.filter.Has) {
		all := choice{first: first, through: min(v.lastTx, first+int64(limit)-1), dense: true}
		for tx := first; tx <= all.through; tx++ {
			all.numbers = append(all.numbers, tx)
		}
		return v.partitions.limit(all), nil
	}

	var leader *filter.Field
	best, reach, began := choice{through: -1}, min(v.lastTx, first+s.Span.Width()-1), time.Now()
	unproven, stretchEnd := s.source.whole.unproven(v, first)
	if v.hasLevels() {
		reach = min(reach, stretchEnd)
	}
	for _, field := range indexedFields {
		if !s.filter.Has(field) {
			continue
		}
		found := choice{first: first, through: reach}
		if slices.Contains(eventFields, field) {
			found.through = min(reach, v.partitions.lastOf(v.partitions.indexOf(first)+partitionsPerRead-1))
		}
		numbers, err := lookUp(ctx, db, v, indexesFor(field, s.filter), first, found.through, limit)
		if err != nil {
			return choice{}, err
		}
		if len(numbers) == limit {
			found.through = numbers[limit-1]
		}
		found.numbers = slices.Compact(numbers)
		if found.through > best.through || found.through == best.through && len(found.numbers) < len(best.numbers) {
			best, leader = found, field
		}
	}
	if best.through < reach {
		s.Span.Filled(best.through - first + 1)
	} else {
		s.Span.Exhausted(time.Since(began))
	}
	best = v.partitions.limit(best)
	if slices.Contains(eventFields, leader) {
		if err := checkEventsKept(ctx, db, v, best); err != nil {
			return choice{}, err
		}
	}
	if !v.hasLevels() {
		return best, nil
	}
	return best, s.source.whole.prove(ctx, db, v, unproven, best.through)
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
	for depth, columns := range filter.ByLength(f.Paths(field), len(field.Columns)) {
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
func lookUp(ctx context.Context, db *pgtx.Tx, v view, indexes []index, first, last int64, limit int) ([]int64, error) {
	// The best plan depends on the range, so the statement is not prepared.
	arguments := []any{pgx.QueryExecModeCacheDescribe, first, last, limit}
	selects := make([]string, len(indexes))
	// With a narrower range, each step from one type to the next would pass over the rest of its partition.
	from, through := v.partitions.around(first, last)
	inPartitions := fmt.Sprintf("tx_sequence_number BETWEEN %d AND %d", from, through)
	for i, index := range indexes {
		selects[i] = index.sql(len(arguments), inPartitions)
		arguments = append(arguments, index.arrays...)
	}
	rows, err := db.Query(ctx, strings.Join(selects, " UNION ALL ")+" ORDER BY 1 LIMIT $3", arguments...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowTo[int64])
}

func (i index) sql(firstParameter int, inPartitions string) string {
	var parameters, conditions []string
	for n, column := range i.columns {
		parameters = append(parameters, fmt.Sprintf("$%d::%s[]", firstParameter+n, columnTypes[column]))
		conditions = append(conditions, fmt.Sprintf("%s = wanted.%[1]s", column))
	}
	// With a plain "=" the planner may walk the index on the number alone, in the hope of an early match.
	conditions[0] = fmt.Sprintf("%s = ANY (ARRAY[wanted.%[1]s])", i.columns[0])
	columns, values := strings.Join(i.columns, ", "), "unnest("+strings.Join(parameters, ", ")+")"
	order := columns
	if columns == "event_type" {
		values, order = fmt.Sprintf(typesSQL, values, inPartitions), "event_type USING ~<~"
	}
	return fmt.Sprintf(`
		SELECT tx_sequence_number FROM %s wanted (%s) CROSS JOIN LATERAL (
			SELECT tx_sequence_number FROM %s WHERE %s AND tx_sequence_number BETWEEN $1 AND $2
			ORDER BY %s, tx_sequence_number LIMIT $3) found`, values, columns, i.table, strings.Join(conditions, " AND "), order)
}

var columnTypes = map[string]string{
	"sender": "bytea", "recipient": "bytea", "package": "bytea", "object_id": "bytea",
	"module": "text", "func": "text", "event_type": "text", "tx_kind": "smallint",
}
