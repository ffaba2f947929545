package changelog

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// rowFilter is what a stream asks of its rows' columns. Each change is read in its own shape, so it is fitted anew whenever the stream passes a change of one.
type rowFilter struct {
	// typed has the columns' real names, and the values as they were typed. A table in byTable has its own in place of that.
	typed   filter.Filter
	byTable map[string]filter.Filter
	// isOpen says that the stream has every table, also those that are tracked later and lack the columns.
	isOpen bool
	// guard is the stream's, whose changes the keys find too.
	guard *guard

	// tables are sorted by name. They are fitted to a catalog, and to the times from since to before until. fittings counts how often their keys have changed.
	tables       []*binding
	catalog      *store.Catalog
	since, until int64
	fittings     int
	// refusal is the error of a binding that no later shape will mend. oldAfter is the last change that may lack its old values.
	refusal  error
	oldAfter int64
	// present is for the table that a snapshot has read last.
	present *binding

	// keys are those of the changes that may pass, or nil if no index can find them.
	keys  filter.Keys
	maker *filter.KeyMaker
}

// binding is the filter for one shape of one table.
type binding struct {
	table *store.Table
	shape *store.Shape
	// nodes count only with mayPass. shown is nil for all the columns.
	nodes filter.Filter
	shown *filter.Columns
	// err says why the shape's changes cannot be filtered. With isLasting the stream need not wait for one.
	err                error
	isLasting, mayPass bool
}

// passes takes a row as it is stored, or nil.
func (b *binding) passes(row []byte) bool {
	return b.mayPass && row != nil && b.nodes.Match(filter.Row{Data: filter.Data(row)})
}

var passesNothing = &binding{}

func (f *rowFilter) of(table string) *binding {
	if i, found := slices.BinarySearchFunc(f.tables, table, func(b *binding, name string) int { return strings.Compare(b.table.Name, name) }); found {
		return f.tables[i]
	}
	return passesNothing
}

// shapeAt returns nil for a table of which no shape is known, and else also when the next begins.
func shapeAt(t *store.Table, at int64) (shape *store.Shape, until int64) {
	switch shapes := t.ShapesFrom(at); len(shapes) {
	case 0:
		return t.Present, math.MaxInt64
	case 1:
		return &shapes[0], math.MaxInt64
	default:
		return &shapes[0], shapes[1].At
	}
}

// isFittedTo reports whether the changes of some tables after a time can be filtered without a further look at the database.
func (f *rowFilter) isFittedTo(tables []*store.Table, at int64) bool {
	return !slices.ContainsFunc(tables, func(t *store.Table) bool {
		bound := f.of(t.Name)
		shape, _ := shapeAt(t, at)
		return bound.table != t || bound.shape != shape || bound.err != nil
	})
}

// bind fits the filter to the shapes that some tables, or all for nil, have after a time.
func (f *rowFilter) bind(ctx context.Context, known *lookups, names []string, at int64) (err error) {
	if f.catalog == known.catalog && at >= f.since && at < f.until {
		return nil
	}
	tables := known.catalog.Among(names)
	bound, until, isSame := make([]*binding, len(tables)), int64(math.MaxInt64), f.catalog != nil
	shared := map[string]filter.Filter{}
	for i, t := range tables {
		shape, next := shapeAt(t, at)
		was := f.of(t.Name)
		b := was
		if b.table != t || b.shape != shape {
			if b, err = f.bindShape(ctx, known, t, shape, shared); err != nil {
				return err
			}
		}
		bound[i], until, isSame = b, min(until, next), isSame && (b == was || b.hasKeysOf(was))
	}
	f.tables, f.catalog, f.since, f.until, f.refusal, f.oldAfter = bound, known.catalog, at, until, nil, 0
	for _, b := range bound {
		if f.oldAfter = max(f.oldAfter, b.table.OldAfter); f.refusal == nil && b.isLasting {
			f.refusal = b.err
		}
	}
	if !isSame {
		f.makeKeys()
	}
	return nil
}

func (b *binding) hasKeysOf(other *binding) bool {
	return (b.err == nil) == (other.err == nil) && b.mayPass == other.mayPass && slices.EqualFunc(b.nodes, other.nodes, func(a, b filter.Node) bool {
		return a.Name() == b.Name() && slices.Equal(a.Canonical(), b.Canonical())
	})
}

// meant is the column that a name means in one shape.
type meant struct {
	// column is nil if no row of the shape has it.
	column *store.Column
	// isStrict says that the column still has that type. A value that only an earlier type refuses was in no row then, and is no mistake.
	isStrict bool
}

// bindShape returns an error only if the database has failed. Thousands of tables may have the same columns, and then have their nodes in shared.
func (f *rowFilter) bindShape(ctx context.Context, known *lookups, t *store.Table, shape *store.Shape, shared map[string]filter.Filter) (*binding, error) {
	b, typed, signature := &binding{table: t, shape: shape, mayPass: shape != nil}, f.typed, t.Monetary
	if shape == nil {
		return b, nil
	}
	if f.byTable != nil {
		typed, signature = f.byTable[t.Name], t.Name
	}
	found := map[string]meant{}
	for _, test := range typed.Tests() {
		m, err := f.findMeant(b, test)
		if err != nil {
			b.err, b.mayPass = test.Blame(err), false
			return b, nil
		}
		if found[test.List.Path], signature = m, signature+"\x00"; m.column != nil {
			signature += fmt.Sprintf("%q %s %t %t", m.column.Name, m.column.Base, m.column.IsLoose, m.isStrict)
		}
	}
	if b.nodes = shared[signature]; b.nodes == nil {
		var last meant
		nodes, err := typed.Bind(func(test *filter.Test) (*filter.Test, error) {
			if last = found[test.List.Path]; last.column == nil {
				return test, nil
			}
			return known.bindTest(ctx, test, t, last.column, last.isStrict)
		})
		if isBadRequest(err) {
			b.err, b.isLasting, b.mayPass = err, last.isStrict, false
			return b, nil
		} else if err != nil {
			return nil, err
		}
		b.nodes, shared[signature] = nodes, nodes
	}
	b.shown = b.nodes.Columns()
	return b, nil
}

// findMeant also notes in the binding what follows from a column that is missing.
func (f *rowFilter) findMeant(b *binding, test *filter.Test) (m meant, err error) {
	t, shape, w := b.table, b.shape, test.List
	isLatest := t.Present != nil && (shape == t.Present || shape.At == t.Shapes[len(t.Shapes)-1].At)
	column, absence := findColumn(t, shape, w.Path)
	switch {
	case absence == notYetAdded:
		return m, nil
	case absence == neverThere && f.isOpen:
		b.mayPass = b.mayPass && test.Op == filter.Shown
		return m, nil
	case column == nil:
		if b.isLasting = isLatest && t.Present.Named(w.Path) == nil; b.isLasting {
			return m, params.BadRequest(w.Name(), "%s %s", t.Name, lacksColumn)
		}
		return m, params.BadRequest(w.Name(), "the next change of %s was logged without that column; go on past it without this filter, or start again with from=snapshot", t.Name)
	case t.Mask != nil && shape != t.Present && shape.WrittenAt <= t.Mask.Before && t.Mask.Hides(column.Name):
		// Even the time that it took would tell of the values.
		b.isLasting = true
		return m, params.BadRequest(w.Name(), "`pgfeed track --columns` has left it out of the earlier changes of %s; filter by another column, or list it again", t.Name)
	}
	if m.column = column; isLatest {
		now := t.Present.Numbered(column.Number)
		m.isStrict = now != nil && now.Base == column.Base
	}
	return m, nil
}

const lacksColumn = "has no such column, or `pgfeed track --columns` has left it out"

// absence says why a shape lacks a column, where that is no loss.
type absence uint8

const (
	// notYetAdded means that the column came later, and counts as NULL before.
	notYetAdded absence = 1 + iota
	neverThere
)

// findColumn returns the column that has a name in a shape. If none has, but one does later, it is the one that had the name last, or else the one that gets it next.
func findColumn(t *store.Table, shape *store.Shape, name string) (*store.Column, absence) {
	if column := shape.Named(name); column != nil {
		return column, 0
	}
	var earlier, later *store.Shape
	isLatest := true
	for i := range t.Shapes {
		other := &t.Shapes[i]
		isLater := shape != t.Present && other.At > shape.At
		switch isLatest = isLatest && !isLater; {
		case other.Named(name) == nil:
		case !isLater:
			earlier = other
		case later == nil:
			later = other
		}
	}
	isPresent := t.Present != nil && t.Present.Named(name) != nil
	// A writer may have logged the latest shape after the last audit, so only a new column shows that the present one is newer.
	if later == nil && isPresent && (!isLatest || shape.Predates(t.Present.Named(name).Number)) {
		later = t.Present
	}
	named := cmp.Or(earlier, later)
	switch {
	case named == nil && !isPresent:
		return nil, neverThere
	case later == nil || named.Lineage != shape.Lineage:
		return nil, 0
	case earlier == nil && shape.Predates(named.Named(name).Number):
		return nil, notYetAdded
	}
	return shape.Numbered(named.Named(name).Number), 0
}

// bindPresent returns the binding for a table's rows as they are now.
func (f *rowFilter) bindPresent(ctx context.Context, known *lookups, t *store.Table) (_ *binding, err error) {
	if f.present == nil || f.present.table != t {
		if f.present, err = f.bindShape(ctx, known, t, t.Present, map[string]filter.Filter{}); err != nil {
			return nil, err
		}
	}
	return f.present, f.present.err
}

// columnsOf returns the columns of a table as the stream has named them, or nil if it shows all. The filter may be nil.
func (f *rowFilter) columnsOf(table string) *filter.Columns {
	if f == nil {
		return nil
	}
	return cmp.Or(f.byTable[table].Columns(), f.typed.Columns())
}
