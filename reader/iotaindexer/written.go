package iotaindexer

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// An indexer at a low operational level leaves some tables unwritten. Their watermarks then fall behind that of transactions.

var (
	// Every message needs the baseTables, and a field its own.
	baseTables  = []string{"transactions", "events", "tx_senders"}
	fieldTables = map[*filter.Field][]string{
		recipients: {"tx_recipients"},
		addresses:  {"tx_recipients"},
		functions:  {"tx_calls_pkg", "tx_calls_mod", "tx_calls_fun"},
		objects:    {"tx_input_objects", "tx_changed_objects"},
		kinds:      {"tx_kinds"},
	}
	allTables = slices.Concat(append([][]string{baseTables, {removedTable}}, slices.Collect(maps.Values(fieldTables))...)...)
)

// watermark says which transactions a table has. Last is nil in a layout from before there were levels.
type watermark struct {
	First int64
	Last  *int64
}

// A column was renamed and another added, and going through JSON serves every layout.
const watermarksSQL = `(
	SELECT json_object_agg(entity, json_build_object('First', coalesce(w -> 'min_available_tx', w -> 'reader_lo'), 'Last', w -> 'max_committed_tx'))
	FROM watermarks, to_jsonb(watermarks) w WHERE entity = ANY ($3))`

func (v view) hasLevels() bool { return v.watermarks["transactions"].Last != nil }

// markUnwritten gives a watermark to each empty table that has none, although transactions has. The rows of events are counted as they are read.
func (v *view) markUnwritten(ctx context.Context, db *pgtx.Tx, tables []string) error {
	for _, table := range tables {
		if _, isMarked := v.watermarks[table]; isMarked || table == "events" || !v.hasLevels() {
			continue
		}
		var hasRows bool
		if err := db.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+pgx.Identifier{table}.Sanitize()+")").Scan(&hasRows); err != nil {
			return err
		}
		if !hasRows {
			v.watermarks[table] = watermark{Last: new(int64(-1))}
		}
	}
	return nil
}

// writtenThrough returns the last transaction that some tables all have, if the indexer has left one of them behind, and which those are.
func (v view) writtenThrough(tables []string) (through int64, unwritten []string) {
	through = math.MaxInt64
	for _, table := range tables {
		if own, all := v.watermarks[table].Last, v.watermarks["transactions"].Last; own != nil && all != nil && *own < *all {
			through, unwritten = min(through, *own), append(unwritten, table)
		}
	}
	return through, unwritten
}

func notWritten(tables ...string) error {
	return pgread.Blocked("the indexer does not write %s, which this stream needs; raise its operational level", strings.Join(tables, ", "))
}

// tables names those that the stream cannot do without.
func (s *stream) tables(v view) []string {
	tables := slices.Clone(baseTables)
	for _, field := range indexedFields {
		if s.filter.Has(field) {
			tables = append(tables, v.tablesOf(field)...)
		}
	}
	return tables
}

// keyedFields are those whose keys come from tables of their own.
var keyedFields = filter.Fields{recipients, addresses, functions, objects}

// knows reports whether a read from a transaction on finds a field's keys. A tail does without those that it cannot have, and says so.
func (s *stream) knows(v view, field *filter.Field, first int64) bool {
	if !s.isTail {
		return s.filter.Has(field)
	}
	_, unwritten := v.writtenThrough(v.tablesOf(field))
	isPruned := slices.ContainsFunc(v.tablesOf(field), func(table string) bool { return v.watermarks[table].First > first })
	return unwritten == nil && !isPruned && (field != objects || v.objects.areByNumber)
}

// byNumberSQL is the condition that a table can be asked by transaction number.
func byNumberSQL(table string) string {
	return `EXISTS (SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
	                WHERE indrelid = to_regclass(` + table + `) AND indisvalid AND attname = 'tx_sequence_number')`
}
