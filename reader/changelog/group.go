package changelog

import (
	"bytes"
	"context"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

// Group implements [driver.Grouper].
func (s *source) Group(ctx context.Context, query driver.Query, by driver.GroupBy) (driver.Grouping, error) {
	if by.IsKey {
		return driver.Grouping{Of: ofChanges(func(change *Change, _ []byte) driver.Group { return driver.Group{Name: rowName(change)} })}, nil
	}
	column, err := s.findGroupColumn(ctx, query, by.Path)
	if err != nil {
		return driver.Grouping{}, by.Blame(err)
	}
	// Inserts alone, as of an outbox, concern a row each.
	movesRows := !slices.Equal(query.Filter.Values(ops), []string{opInsert})
	// A delete has the column only in its old row.
	return driver.Grouping{Include: driver.IncludeOld, MovesRows: movesRows, Of: ofChanges(func(change *Change, data []byte) (group driver.Group) {
		switch {
		case !bytes.Equal(data, null):
			group.Name = column.GroupOf(data)
		case change.Old != nil:
			group.Name = column.GroupOf(change.Old)
		default:
			group.Name = column.GroupOf(change.Key)
		}
		if movesRows {
			group.Row = rowName(change)
		}
		if movesRows && change.Old != nil {
			group.Earlier = new(column.GroupOf(change.Old))
		}
		return group
	})}, nil
}

// ofChanges leaves any other event in the group without a name.
func ofChanges(groupOf func(change *Change, data []byte) driver.Group) func(*driver.Event) driver.Group {
	return func(event *driver.Event) driver.Group {
		if change, isChange := event.Value.(*Change); isChange {
			return groupOf(change, event.Data)
		}
		return driver.Group{}
	}
}

// rowName leaves out the names of the key's columns, so that a row stays in its group when one is renamed.
func rowName(change *Change) string {
	return change.Table + " " + gjson.GetBytes(change.Key, "@values").Raw
}

// Decode implements [driver.Grouper].
func (*source) Decode(message []byte) *driver.Event {
	fields := gjson.GetManyBytes(message, "table", "key", "data", "old")
	table, key, data, old := fields[0], fields[1], fields[2], fields[3]
	if !key.Exists() {
		return &driver.Event{}
	}
	change := &Change{Table: table.Str, Key: []byte(key.Raw)}
	if old.Type != gjson.Null {
		change.Old = []byte(old.Raw)
	}
	return &driver.Event{Event: reader.Event{Value: change, Data: []byte(data.Raw)}}
}

func (s *source) findGroupColumn(ctx context.Context, query driver.Query, typed string) (*columns.Filter, error) {
	own, err := s.newSubscriber(query)
	if err != nil {
		return nil, err
	}
	// A queue asks again when a column seems to have gone, which it must then find out.
	if _, err := s.audit(ctx, nil); err != nil {
		return nil, s.explain(ctx, err)
	}
	known := s.lookUp(s.log.Known())
	resolved, err := known.resolveTables(own.filter, own.narrowMeant)
	if err != nil {
		return nil, err
	}
	column, err := columns.ForGroups(resolved, typed, func(f filter.Filter) (*columns.Filter, error) {
		return own.resolveWhere(ctx, known, resolved.Values(tables), f)
	})
	return column, remedies.Explain(err)
}
