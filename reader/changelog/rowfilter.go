package changelog

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

// rowFilter is a stream's where. Each change is read in its own shape, so it is fitted anew whenever the stream passes a change of one.
type rowFilter struct {
	// typed has the columns' real names, and the values as they were typed.
	typed []*filter.Where
	// isOpen says that the stream has every table, also those that are tracked later and lack the columns.
	isOpen bool

	// tables are fitted to a catalog, and to the times from since to before until. fittings counts how often their keys have changed.
	tables       map[string]*binding
	catalog      *store.Catalog
	since, until int64
	fittings     int
	// refusal is the error of a binding that no later shape will mend. oldAfter is the last change that may lack its old values.
	refusal  error
	oldAfter int64
	// present is for the table that a snapshot has read last.
	present *binding

	// keys are those of the changes that may pass, or nil if no index can find them.
	keys      filter.Keys
	maker     filter.KeyMaker
	indexName string
}

// binding is the filter for one shape of one table.
type binding struct {
	table *store.Table
	shape *store.Shape
	// nodes are nil if no row of the shape can pass.
	nodes filter.Filter
	// err says why the shape's changes cannot be filtered. With isLasting the stream need not wait for one.
	err       error
	isLasting bool
}

// passes takes a row as it is stored, or nil.
func (b *binding) passes(row []byte) bool {
	return b.nodes != nil && row != nil && b.nodes.Match(filter.Row{Data: filter.Data(row)})
}

var passesNothing = &binding{}

func (f *rowFilter) of(table string) *binding { return cmp.Or(f.tables[table], passesNothing) }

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
	bound, until, isSame := make(map[string]*binding, len(tables)), int64(math.MaxInt64), f.tables != nil
	// Thousands of tables may share one node.
	nodes := map[nodeKey]*filter.Where{}
	for _, t := range tables {
		shape, next := shapeAt(t, at)
		was := f.of(t.Name)
		b := was
		if b.table != t || b.shape != shape {
			if b, err = f.bindShape(ctx, known, t, shape, nodes); err != nil {
				return err
			}
		}
		bound[t.Name], until, isSame = b, min(until, next), isSame && (b == was || b.hasKeysOf(was))
	}
	f.tables, f.catalog, f.since, f.until, f.refusal, f.oldAfter = bound, known.catalog, at, until, nil, 0
	for _, t := range tables {
		if f.oldAfter = max(f.oldAfter, t.OldAfter); f.refusal == nil && bound[t.Name].isLasting {
			f.refusal = bound[t.Name].err
		}
	}
	if !isSame {
		f.makeKeys()
	}
	return nil
}

func (b *binding) hasKeysOf(other *binding) bool {
	return (b.err == nil) == (other.err == nil) && slices.EqualFunc(b.nodes, other.nodes, func(a, b filter.Node) bool {
		return a.Name() == b.Name() && slices.Equal(a.Canonical(), b.Canonical())
	})
}

// bindShape returns an error only if the database has failed.
func (f *rowFilter) bindShape(ctx context.Context, known *lookups, t *store.Table, shape *store.Shape, nodes map[nodeKey]*filter.Where) (*binding, error) {
	b := &binding{table: t, shape: shape}
	if shape == nil {
		return b, nil
	}
	var all filter.Filter
	isLatest := t.Present != nil && (shape == t.Present || shape.At == t.Shapes[len(t.Shapes)-1].At)
	for _, w := range f.typed {
		column, isEmpty := f.findColumn(t, shape, w.Path)
		switch {
		case isEmpty:
			continue
		case column == nil:
			b.err = params.BadRequest(w.Name(), "%s %s", t.Name, lacksColumn)
			if b.isLasting = isLatest && t.Present.Named(w.Path) == nil; !b.isLasting {
				b.err = params.BadRequest(w.Name(), "the next change of %s was logged without that column; go on past it without this filter, or start again with from=snapshot", t.Name)
			}
			return b, nil
		case t.Mask != nil && shape != t.Present && shape.WrittenAt <= t.Mask.Before && t.Mask.Hides(column.Name):
			// Even the time that it took would tell of the values.
			b.err, b.isLasting = params.BadRequest(w.Name(),
				"`pgfeed track --columns` has left it out of the earlier changes of %s; filter by another column, or list it again", t.Name), true
			return b, nil
		}
		// A value that the present type refuses is a mistake. One that only an earlier type refuses was in no row then.
		key := nodeKey{typed: w, name: column.Name, base: column.Base, monetary: t.Monetary, isEnum: column.IsEnum, isLoose: column.IsLoose}
		if isLatest {
			now := t.Present.Numbered(column.Number)
			key.isStrict = now != nil && now.Base == column.Base
		}
		if nodes[key] == nil {
			node, err := known.readValues(ctx, key)
			if isBadRequest(err) {
				b.err, b.isLasting = err, key.isStrict
				return b, nil
			} else if err != nil {
				return nil, err
			}
			nodes[key] = node
		}
		all = append(all, nodes[key])
	}
	if len(all) == len(f.typed) {
		b.nodes = all
	}
	return b, nil
}

const lacksColumn = "has no such column, or `pgfeed track --columns` has left it out"

// findColumn returns the column that has a name in a shape. If none has, but one does later, it is the one that had the name
// last, or else the one that gets it next. IsEmpty says that this column did not exist yet, so that no row had a value in it.
func (f *rowFilter) findColumn(t *store.Table, shape *store.Shape, name string) (column *store.Column, isEmpty bool) {
	if column = shape.Named(name); column != nil {
		return column, false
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
	meant := cmp.Or(earlier, later)
	if later == nil || meant.Lineage != shape.Lineage {
		return nil, f.isOpen && meant == nil && !isPresent
	}
	number := meant.Named(name).Number
	return shape.Numbered(number), earlier == nil && shape.Predates(number)
}

// oldlessKey finds a change that cannot be filtered. Like the keys of notices, it can at worst be taken for a row's.
const oldlessKey = "!oldless"

// makeKeys leaves none if a change would end the stream whatever its values, or if the tables name a column differently.
func (f *rowFilter) makeKeys() {
	f.keys, f.fittings = nil, f.fittings+1
	var each []filter.Filter
	for _, b := range f.tables {
		if b.err != nil || b.nodes != nil && len(each) > 0 && !slices.EqualFunc(b.nodes, each[0], func(a, b filter.Node) bool { return a.Name() == b.Name() }) {
			return
		}
		if b.nodes != nil {
			each = append(each, b.nodes)
		}
	}
	if each != nil {
		f.maker, f.keys = columns.Widest(each).Index()
		f.indexName = f.maker.Name()
		f.keys.Add(oldlessKey)
	}
}

func (f *rowFilter) appendKeys(keys []string, change *segment.Entry) []string {
	return appendRowKeys(f.maker, keys, change)
}

// appendRowKeys finds a change by the filter's columns, on both its sides.
func appendRowKeys(maker filter.KeyMaker, keys []string, change *segment.Entry) []string {
	if change.LacksOld() {
		return append(keys, oldlessKey)
	}
	return maker.AppendKey(maker.AppendKey(keys, filter.Row{Data: filter.Data(change.Data)}), filter.Row{Data: filter.Data(change.Old)})
}

// index returns the one for a tail's events, which finds those that are no changes by the given keys. It may be nil.
func (f *rowFilter) index(otherKeys []string) *driver.Index {
	if f.keys == nil {
		return nil
	}
	// No row has these keys, so they do no harm to the index of a block.
	f.keys.Add(otherKeys...)
	maker := f.maker
	return &driver.Index{Name: f.indexName, Keys: f.keys, AppendKeys: func(keys []string, event *driver.Event) []string {
		if change, isChange := event.Value.(*Change); isChange {
			return appendRowKeys(maker, keys, change.entry.stored)
		}
		return append(keys, event.Keys...)
	}}
}

// bindPresent returns the binding for a table's rows as they are now.
func (f *rowFilter) bindPresent(ctx context.Context, known *lookups, t *store.Table) (_ *binding, err error) {
	if f.present == nil || f.present.table != t {
		if f.present, err = f.bindShape(ctx, known, t, t.Present, map[nodeKey]*filter.Where{}); err != nil {
			return nil, err
		}
	}
	return f.present, f.present.err
}
