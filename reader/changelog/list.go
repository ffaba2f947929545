package changelog

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Table is a tracked table, as [Tables] lists it.
type Table struct {
	// Name is the one that streams use. PresentName differs from it after a rename.
	Name, PresentName string
	// Columns are those that are logged, or nil for all.
	Columns []string
	// Key has the columns of its key, unless that is the primary key.
	Key []string
	// Problem says why its changes are not being logged, and Warning what else an operator should mend. Either may be empty.
	Problem, Warning string
	// Capture is "wal" or "trigger" while the WAL is the database's capture, and otherwise empty. TriggerReason says why a table has kept its trigger.
	Capture, TriggerReason string
	// IsUnmoved says that it has its trigger only because a switch to the WAL has not reached it, which [Track] mends.
	IsUnmoved bool
	// LostAt and LossReason describe its last loss, if it has had one.
	LostAt     time.Time
	LossReason string
}

// ColumnsText lists the columns for people.
func (t Table) ColumnsText() string {
	if t.Columns == nil {
		return "all"
	}
	return strings.Join(t.Columns, ",")
}

// State says in words whether the table is being logged.
func (t Table) State() string {
	if t.Problem != "" {
		return "not logged, because " + t.Problem
	}
	state := "logged"
	switch t.Capture {
	case "wal":
		state += " from the WAL"
	case "trigger":
		state += " by its trigger, because " + t.TriggerReason
	}
	if t.Warning != "" {
		state += ", but " + t.Warning
	}
	return state
}

// LastLoss says in words when and why the table had its last loss.
func (t Table) LastLoss() string {
	if t.LostAt.IsZero() {
		return "none"
	}
	return t.LostAt.UTC().Format(time.RFC3339) + ", because " + t.LossReason
}

// Tables lists the tracked tables by name. It first brings their states up to date, if it may.
func Tables(ctx context.Context, pool *pgxpool.Pool) (known []Table, err error) {
	log := newSource(pool, Options{})
	// A role that may only read gets the states as the last audit left them.
	_, _ = log.catchUp(ctx, time.Now(), nil, false)
	err = pgread.Fetch(ctx, pool, queryTables(&known))
	return known, log.explain(ctx, err)
}

var tablesSQL = `
	SELECT name, coalesce((SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = relation), name), columns, key_names, ` + store.ProblemSQL + `, CASE
	           WHEN EXISTS (SELECT FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = relation AND tgname = '_pgfeed_capture' AND proname = 'capture')
	               THEN 'by the slow trigger of an earlier release; its owner should run pgfeed migrate'
	           WHEN EXISTS (SELECT FROM pg_class c, pg_proc p JOIN pg_roles r ON r.oid = proowner
	                        WHERE c.oid = relation AND p.oid = 'pgfeed.capture'::regproc AND relrowsecurity AND NOT (rolsuper OR rolbypassrls)
	                          AND (relforcerowsecurity OR NOT pg_has_role(proowner, relowner, 'USAGE')))
	               THEN 'it can have no snapshot, since its row security hides rows from the role that ran pgfeed migrate'
	           WHEN taken_names <> '{}' THEN format('without the new column that is named %s; list it with pgfeed track --columns, or repeat the list without it', array_to_string(taken_names, ' and '))
	           WHEN ignores_children THEN 'without the rows of its children by inheritance'
	           ELSE '' END,
	       lost_at, coalesce(loss_reason, ''), CASE WHEN slot IS NULL THEN '' WHEN by_trigger THEN 'trigger' ELSE 'wal' END,
	       CASE WHEN slot IS NOT NULL AND by_trigger THEN coalesce(trigger_reason, 'it or a partition has not been moved yet; run pgfeed track on it, as its owner') ELSE '' END,
	       slot IS NOT NULL AND by_trigger AND trigger_reason IS NULL
	FROM pgfeed.tracked, pgfeed.slot_place() slot, LATERAL (
		SELECT EXISTS (SELECT FROM pgfeed.members_of(relation) WHERE slot IS NOT NULL AND kind = 'r' AND pgfeed.publication_entry('pgfeed_tables', member) IS NULL)) captured (by_trigger)
	WHERE is_wanted AND ` + store.Guard + ` ORDER BY name COLLATE "C"`

func queryTables(found *[]Table) pgtx.Query {
	return pgtx.Query{SQL: tablesSQL, Read: func(rows pgx.Rows) (err error) {
		*found, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (t Table, err error) {
			var lostAt pgtype.Timestamptz
			err = row.Scan(&t.Name, &t.PresentName, &t.Columns, &t.Key, &t.Problem, &t.Warning, &lostAt, &t.LossReason, &t.Capture, &t.TriggerReason, &t.IsUnmoved)
			t.LostAt = lostAt.Time
			return t, err
		})
		return err
	}}
}
