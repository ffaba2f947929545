package memento

import (
	"context"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Group implements [driver.Grouper]. A trace's group is the value in the first of its actions that passes the filter and has one.
func (*source) Group(_ context.Context, query driver.Query, by driver.GroupBy) (driver.Grouping, error) {
	if by.IsKey {
		return driver.Grouping{}, params.BadRequest("group_by", "a trace has no key; give a path into act.data such as to, or where.key for a field of that name")
	}
	path, keys := filter.AtPath(by.Path, nil), &keyMaker{}
	return driver.Grouping{Of: func(event *driver.Event) driver.Group {
		// Only a tail, or a stream with where, has looked into its traces. Others share this one, so it must not change.
		if event.Value.(*Trace).data == nil {
			event = unscanned(event.Data)
			keys.scan(event)
		}
		for action := range actionsOf(event, true) {
			if value, found := path.ValueOf(action); found && query.Filter.Match(action) {
				return driver.Group{Name: value}
			}
		}
		return driver.Group{}
	}}, by.Blame(checkPath(path))
}

// Decode implements [driver.Grouper].
func (*source) Decode(message []byte) *driver.Event {
	return unscanned([]byte(gjson.GetBytes(message, "data").Raw))
}

func unscanned(trace []byte) *driver.Event {
	return &driver.Event{Event: reader.Event{Value: &Trace{}, Data: trace}}
}
