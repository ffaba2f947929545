package store

import (
	"context"
	"maps"
	"slices"
	"sort"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Catalog has the tables that are tracked or were once. It never changes, and a later one shares the tables that are still the same.
type Catalog struct {
	Revision int64
	// Tables are sorted by name.
	Tables []*Table
	byName map[string]*Table
	// MaskedBefore is the latest of the masks' times, or 0.
	MaskedBefore int64
}

// Table is a row of pgfeed.tracked. Its times are in microseconds.
type Table struct {
	// Name is the one in the log. PresentName differs from it after a rename.
	Name, PresentName string
	// Relation is 0 while the name has no table. IsWanted is true until it is untracked.
	Relation uint32
	IsWanted bool
	// Problem says why its changes cannot be logged now, if they cannot.
	Problem string
	// LostAt is the time of its last loss, or 0.
	LostAt int64
	// Order rises with each table that is tracked, and is nil if it is not known.
	Order *int64
	// OldAfter is the last change that may lack its old values.
	OldAfter int64
	// Monetary is the lc_monetary under which its rows are spelled.
	Monetary string
	// Shapes are those of its changes in the log, from the oldest. Present is as the last audit found it, which the log may yet have to say.
	Shapes  []Shape
	Present *Shape
	Mask    *Mask
}

// Mask hides the columns that a table's list has lost, in the changes that were written before it lost them.
type Mask struct {
	Shown  []string `json:"shown"`
	Before int64    `json:"before"`
}

// Hides reports whether the mask leaves a column out.
func (m *Mask) Hides(column string) bool { return !slices.Contains(m.Shown, column) }

// ProblemSQL spells the problem of a row of pgfeed.tracked.
const ProblemSQL = `concat(problem, ', and the table that now has the name cannot be tracked, since ' || refusal)`

const tablesSQL = `
	SELECT pgfeed.epoch(), revision, name, coalesce(CASE WHEN relation IS NOT NULL THEN description ->> 'name' END, name), coalesce(relation::oid, 0), is_wanted,
	       ` + ProblemSQL + `, coalesce(pgfeed.micros(lost_at), 0), tracked_order, old_after, coalesce(lc_monetary, 'C'), shapes,
	       CASE WHEN relation IS NOT NULL THEN description - 'key' END,
	       CASE WHEN mask IS NOT NULL THEN jsonb_build_object('shown', mask, 'before', pgfeed.micros(masked_before)) END
	FROM pgfeed.tracked WHERE revision > $1`

// revise returns the catalog with the rows that a state says are new.
func (c *Catalog) revise(ctx context.Context, pool *pgxpool.Pool, state *State) (*Catalog, error) {
	if c.Revision >= state.Revision {
		return c, nil
	}
	next := &Catalog{Revision: state.Revision, byName: make(map[string]*Table, len(c.byName))}
	maps.Copy(next.byName, c.byName)
	err := pgread.Fetch(ctx, pool, pgtx.Query{SQL: tablesSQL, Arguments: []any{c.Revision}, Read: func(rows pgx.Rows) error {
		for rows.Next() {
			var (
				t        Table
				epoch    string
				revision int64
			)
			err := rows.Scan(&epoch, &revision, &t.Name, &t.PresentName, &t.Relation, &t.IsWanted, &t.Problem, &t.LostAt, &t.Order, &t.OldAfter, &t.Monetary,
				&t.Shapes, &t.Present, &t.Mask)
			if err != nil {
				return err
			} else if epoch != state.Epoch {
				return ErrStale
			}
			next.byName[t.Name], next.Revision = &t, max(next.Revision, revision)
		}
		return nil
	}})
	for _, name := range slices.Sorted(maps.Keys(next.byName)) {
		t := next.byName[name]
		if next.Tables = append(next.Tables, t); t.Mask != nil {
			next.MaskedBefore = max(next.MaskedBefore, t.Mask.Before)
		}
	}
	return next, err
}

// Table returns the table that has a name in the log, or nil.
func (c *Catalog) Table(name string) *Table { return c.byName[name] }

// Among returns the tables that have some names, or all for nil.
func (c *Catalog) Among(names []string) (tables []*Table) {
	if names == nil {
		return c.Tables
	}
	for _, name := range names {
		if t := c.byName[name]; t != nil {
			tables = append(tables, t)
		}
	}
	return tables
}

// MaskOf returns the mask for what was written to a table at a time, or nil.
func (c *Catalog) MaskOf(table string, writtenAt int64) *Mask {
	if writtenAt > c.MaskedBefore {
		return nil
	}
	if t := c.byName[table]; t != nil && t.Mask != nil && writtenAt <= t.Mask.Before {
		return t.Mask
	}
	return nil
}

// ShapesFrom returns the shape of the table's changes right after a time, and the later ones. The oldest also stands for all that came before it.
func (t *Table) ShapesFrom(at int64) []Shape {
	later := sort.Search(len(t.Shapes), func(i int) bool { return t.Shapes[i].At > at })
	return t.Shapes[max(later-1, 0):]
}
