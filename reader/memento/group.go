package memento

import (
	"context"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
)

// Group implements [reader.Grouper]. A trace's group is the value in the first of its actions that passes the filter and has one.
func (*source) Group(_ context.Context, raw reader.Request, name string) (reader.Grouping, error) {
	if strings.EqualFold(name, "key") {
		return reader.Grouping{}, reader.BadRequest("group_by", "a trace has no key; give a path into act.data such as to, or where.key for a field of that name")
	}
	f, err := fields.Parse(raw)
	if err != nil {
		return reader.Grouping{}, err
	}
	by := filter.Where{Name: strings.TrimPrefix(name, "where.")}
	if err := checkPath(by); err != nil {
		return reader.Grouping{}, filter.Renamed(err, "group_by")
	}
	m, path, keys := newMatcher(f), filter.JSONPath(by.Name), &keyMaker{}
	return reader.Grouping{Request: raw, Of: func(message []byte) string {
		trace := &Trace{}
		event := &reader.Event{Value: trace, Data: []byte(gjson.GetBytes(message, "data").Raw)}
		keys.scan(event)
		for action := range trace.receipts {
			if value, found := valueAt(event, action, path); found && m.matchesAction(event, action) {
				return value
			}
		}
		return ""
	}}, nil
}
