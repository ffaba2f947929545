package iotaindexer

import (
	"context"
	"math"
	"slices"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/iotabcs"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// An object that a transaction deletes or wraps is not among its changed ones. Newer indexers list it in a table of its own,
// which an upgrade creates empty. So before that table's first row, and without the table, the transaction's effects are read.
const removedTable = "tx_wrapped_or_deleted_objects"

// objectTables says what the tables of objects are good for.
type objectTables struct {
	// areByNumber says that a tail can ask for each transaction's inputs and changes.
	areByNumber bool
	hasRemoved  bool
	// removedFrom is the first transaction that removedTable covers.
	removedFrom int64
}

var objectTablesSQL = `
	SELECT bool_and(usable) FILTER (WHERE name <> $2), bool_and(usable) FILTER (WHERE name = $2) FROM (
		SELECT name, (` + byNumberSQL("name") + ` AND has_table_privilege(to_regclass(name), 'SELECT')) IS TRUE AS usable
		FROM unnest($1::text[] || $2::text) name) tables`

func lookAtObjectTables(ctx context.Context, db *pgtx.Tx) (objectTables, error) {
	found := objectTables{removedFrom: math.MaxInt64}
	err := db.QueryRow(ctx, objectTablesSQL, fieldTables[objects], removedTable).Scan(&found.areByNumber, &found.hasRemoved)
	if err == nil && found.hasRemoved {
		err = db.QueryRow(ctx, "SELECT coalesce(min(tx_sequence_number), $1) FROM "+removedTable, found.removedFrom).Scan(&found.removedFrom)
	}
	return found, err
}

// tablesOf names the tables that a field needs in this database.
func (v view) tablesOf(field *filter.Field) []string {
	if field == objects && v.objects.hasRemoved {
		return append(slices.Clip(fieldTables[objects]), removedTable)
	}
	return fieldTables[field]
}

// effectsPerRead is how many transactions' effects one read searches.
const effectsPerRead = 1 << 15

// effectsSQL finds the transactions whose effects mention an object. For many objects, it is quicker to load them all.
const effectsSQL = `
	SELECT tx_sequence_number FROM (
		SELECT tx_sequence_number FROM transactions WHERE tx_sequence_number BETWEEN $1 AND $2
		AND (cardinality(%[1]s) > 32 OR EXISTS (SELECT FROM unnest(%[1]s) id WHERE position(id IN raw_effects) > 0))
		ORDER BY 1 %[2]s LIMIT $3) found`

// removalsIn returns where the removals are found with which a search begins, and narrows the search to what that covers.
func (v view) removalsIn(search choice) (table string, narrowed choice) {
	from := v.objects.removedFrom
	if search.start() >= from {
		search.first = max(search.first, from)
		return removedTable, search
	}
	search.through = min(search.through, from-1)
	return "transactions", v.partitions.narrow(search.cutTo(effectsPerRead))
}

// addRemovedKeys reads a transaction's effects in place of removedTable.
func (t *Transaction) addRemovedKeys() {
	effects := iotabcs.ParseEffects(t.EffectsBCS)
	if effects == nil {
		t.unknown = append(slices.Clip(t.unknown), unknownKey(objects))
		return
	}
	for _, change := range effects.Changes {
		if change.Output == nil {
			t.keys = append(t.keys, objects.Key(formatAddress(change.ID[:])))
		}
	}
}

// checkRemovalsKnown fails if objects would have to judge effects that cannot be decoded.
func (m matcher) checkRemovalsKnown(t *Transaction) error {
	if m.filter.Passes(t.keys, objects) || !slices.Contains(t.unknown, unknownKey(objects)) {
		return nil
	}
	return pgread.Blocked("objects cannot judge a transaction of checkpoint %d, whose effects cannot be decoded; "+
		"have the indexer fill %s from there on, and grant SELECT on it to pgfeed's role, as `pgfeed grant ROLE` does", t.Checkpoint, removedTable)
}
