package iotasim

import (
	_ "embed"
	"fmt"
	"slices"
)

// The columns that pgfeed does not read are left out.
//
//go:embed schema.sql
var commonSchema string

// Layout is one age of the indexer's schema.
type Layout struct {
	Name string
	// digests is the table of digests and its column for the number.
	digests, digestNumber string
	// watermark is the column with the first readable transaction, if there is such a table.
	watermark string
	// IndexedByNumber says that the tx_* tables have an index on the number alone.
	IndexedByNumber bool
	// ListsRemoved says that there is a table of the objects that were wrapped or deleted.
	ListsRemoved bool
}

// The layouts, from the oldest.
var (
	Of2024  = Layout{Name: "2024", digests: "tx_digests", digestNumber: "tx_sequence_number"}
	Of2025  = Layout{Name: "2025", digests: "tx_global_order", digestNumber: "chk_tx_sequence_number", watermark: "reader_lo", ListsRemoved: true}
	Of2026  = Layout{Name: "2026", digests: "tx_global_order", digestNumber: "tx_sequence_number", watermark: "min_available_tx", IndexedByNumber: true, ListsRemoved: true}
	Layouts = []Layout{Of2024, Of2025, Of2026}
)

var commonIndexTables = []string{"tx_senders", "tx_recipients", "tx_kinds", "tx_calls_pkg", "tx_calls_mod", "tx_calls_fun", "tx_input_objects", "tx_changed_objects"}

// The indexer's migration leaves this table empty, and has always given it an index on the number.
const removedSchema = `
	CREATE TABLE tx_wrapped_or_deleted_objects (tx_sequence_number bigint, object_id bytea, sender bytea NOT NULL, PRIMARY KEY (object_id, tx_sequence_number));
	CREATE INDEX ON tx_wrapped_or_deleted_objects (tx_sequence_number);`

func (l Layout) indexTables() []string {
	if l.ListsRemoved {
		return append(slices.Clip(commonIndexTables), "tx_wrapped_or_deleted_objects")
	}
	return commonIndexTables
}

func (l Layout) schema() string {
	sql := fmt.Appendf([]byte(commonSchema), "CREATE TABLE %s (tx_digest bytea PRIMARY KEY, %s bigint);", l.digests, l.digestNumber)
	if l.watermark != "" {
		sql = fmt.Appendf(sql, "CREATE TABLE watermarks (entity text PRIMARY KEY, %s bigint NOT NULL);", l.watermark)
	}
	for _, table := range commonIndexTables {
		if l.IndexedByNumber {
			sql = fmt.Appendf(sql, "CREATE INDEX ON %s (tx_sequence_number);", table)
		}
	}
	if l.ListsRemoved {
		sql = append(sql, removedSchema...)
	}
	return string(sql)
}

// OwnTrigger installs a trigger that notifies as the indexer's own does.
const OwnTrigger = `
	CREATE FUNCTION notify_checkpoint_committed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		PERFORM pg_notify('checkpoint_committed', json_build_object('checkpoint_sequence_number', NEW.sequence_number)::text);
		RETURN NULL;
	END $$;
	CREATE TRIGGER checkpoint_committed_trigger AFTER INSERT ON checkpoints FOR EACH ROW EXECUTE FUNCTION notify_checkpoint_committed()`
