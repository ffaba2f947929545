package changelog

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/xhit/go-str2duration/v2"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/inbox"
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
	switch {
	case t.Problem != "":
		return "not logged, because " + t.Problem
	case t.Warning != "":
		return "logged, but " + t.Warning
	}
	return "logged"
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
	_, _ = log.catchUp(ctx, nil, false)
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
	       lost_at, coalesce(loss_reason, '')
	FROM pgfeed.tracked WHERE is_wanted AND ` + store.Guard + ` ORDER BY name COLLATE "C"`

func queryTables(found *[]Table) pgtx.Query {
	return pgtx.Query{SQL: tablesSQL, Read: func(rows pgx.Rows) (err error) {
		*found, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (t Table, err error) {
			var lostAt pgtype.Timestamptz
			err = row.Scan(&t.Name, &t.PresentName, &t.Columns, &t.Key, &t.Problem, &t.Warning, &lostAt, &t.LossReason)
			t.LostAt = lostAt.Time
			return t, err
		})
		return err
	}}
}

// Examine implements [driver.Examiner]. The backlog comes first, since listing the tables numbers some of it.
func (s *source) Examine(ctx context.Context) []driver.Finding {
	return append(s.examineLog(ctx), s.examineTables(ctx)...)
}

func (s *source) examineLog(ctx context.Context) []driver.Finding {
	const worrying = time.Minute
	backlog, state, err := inbox.Measure(ctx, s.log)
	if err != nil {
		return []driver.Finding{{Check: "backlog", Err: s.explain(ctx, err)}}
	}
	waiting := driver.Finding{Check: "backlog", Text: "no change waits to enter the log", IsWarning: backlog.Changes > 0 && backlog.Age() > worrying}
	if backlog.Changes > 0 {
		waiting.Text = fmt.Sprintf("%d changes wait to enter the log, the oldest for %s", backlog.Changes, backlog.Age().Round(100*time.Millisecond))
	}
	if waiting.IsWarning {
		waiting.Text += "; check that a server runs on the primary, and keeps up"
	}
	return []driver.Finding{waiting, {Check: "retain", Text: "a change is kept for " + str2duration.String(state.Retention()) + "; serve --retain stores another time"}}
}

func (s *source) examineTables(ctx context.Context) []driver.Finding {
	known, err := Tables(ctx, s.pool)
	if len(known) == 0 {
		return []driver.Finding{{Check: "tables", Text: "none is tracked; run `pgfeed track TABLE`", IsWarning: true, Err: err}}
	}
	findings := make([]driver.Finding, len(known))
	for i, t := range known {
		findings[i] = driver.Finding{
			Check: "tables", IsWarning: t.Warning != "",
			Text: fmt.Sprintf("%s is %s; columns: %s; last loss: %s", t.Name, t.State(), t.ColumnsText(), t.LastLoss()),
		}
		if t.Problem != "" {
			findings[i].Err = notLogged(t.Name, t.Problem)
		}
	}
	return findings
}
