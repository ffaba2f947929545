package changelog

import (
	"slices"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/segment"
)

// oldlessKey finds a change that cannot be filtered. No row has such a key.
const oldlessKey = "!oldless"

// makeKeys leaves none if a change would end the stream whatever its values, or if they would find every change.
func (f *rowFilter) makeKeys() {
	// With few tables a key has the table too, so that a change wakes no stream of another table that has the same column.
	const fewTables = 8
	f.keys, f.fittings = nil, f.fittings+1
	each := f.guard.filters()
	seen := map[*filter.Node]bool{}
	for _, b := range f.tables {
		switch {
		case b.err != nil:
			return
		case !b.mayPass:
		case len(f.tables) <= fewTables && !f.isOpen:
			each = append(each, inTable(b.table.Name, b.nodes))
		case len(b.nodes) == 0:
			return
		case !seen[&b.nodes[0]]:
			seen[&b.nodes[0]], each = true, append(each, b.nodes)
		}
	}
	if f.maker, f.keys = filter.Index(each...); f.maker.FindsAll() {
		f.keys = nil
	} else {
		f.keys = f.keys.With(oldlessKey)
	}
}

func inTable(name string, nodes filter.Filter) filter.Filter {
	return append(slices.Clip(nodes), tables.In([]string{name}))
}

func (f *rowFilter) appendKeys(keys []string, change *segment.Entry) []string {
	return appendRowKeys(f.maker, keys, change)
}

// appendRowKeys finds a change by the filter's columns, on both its sides.
func appendRowKeys(maker *filter.KeyMaker, keys []string, change *segment.Entry) []string {
	if change.LacksOld() {
		return append(keys, oldlessKey)
	}
	for _, row := range [...][]byte{change.Data, change.Old} {
		if row != nil {
			keys = maker.AppendKeys(keys, filter.Row{Table: change.Table, Data: filter.Data(row)})
		}
	}
	return keys
}

// index returns the one for a tail's events, which finds those that are no changes by the given keys. It may be nil.
func (f *rowFilter) index(otherKeys []string) *driver.Index {
	if f.keys == nil {
		return nil
	}
	// No row has these keys, so they do no harm to the index of a block.
	f.keys = f.keys.With(otherKeys...)
	maker := f.maker
	return &driver.Index{Name: maker.Name(), Keys: f.keys, AppendKeys: func(keys []string, event *driver.Event) []string {
		if change, isChange := event.Value.(*Change); isChange {
			return appendRowKeys(maker, keys, change.entry.stored)
		}
		return append(keys, event.Keys...)
	}}
}
