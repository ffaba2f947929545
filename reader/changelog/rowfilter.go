package changelog

import (
	"fmt"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

// rowFilter is a stream's where. [subscriber.see] applies it, to the log, to a snapshot and to a tail's events.
type rowFilter struct {
	*columns.Filter
	// oldAfter is the last change that may lack its old values.
	oldAfter int64
	// isStale says that the stream has passed a change of schema, and has yet to check its columns again.
	isStale bool
}

// see returns a change as this stream gets it, or nil. Its table has passed already.
func (s *subscriber) see(e *entry) *entry {
	if s.rows == nil {
		return e
	}
	was, is := s.rows.Passes(e.change.Table, e.change.Old), s.rows.Passes(e.change.Table, e.data)
	switch op := e.change.Op; {
	case !was && !is:
		return nil
	case op == opSnapshot:
		return e
	case op == opUpdate && !was:
		e = e.asInsert()
	// An insert has an old row if the writer's own trigger has put it in that one's place.
	case op != opDelete && !is:
		e = e.asDelete()
	}
	if !s.filter.Passes([]string{ops.Key(e.change.Op)}, ops) {
		return nil
	}
	return e
}

// logFilter passes the stream's changes as they are logged. With where, they may arrive as another op.
func (s *subscriber) logFilter() filter.Filter {
	if s.rows == nil {
		return s.filter
	}
	return s.filter.Without(ops)
}

// changesSQL is a condition that all the stream's changes meet.
func (s *subscriber) changesSQL(arguments *filter.Arguments) string {
	logged := s.logFilter().SQL(filter.Dialect{Arguments: arguments})
	if s.rows == nil {
		return logged
	}
	passes := s.rows.InAnyTable().SQL(filter.Dialect{Arguments: arguments, Where: func(w *filter.Where) string {
		value := "%[1]s ->> " + arguments.Add(w.Path) + "::text"
		if w.Comparison == filter.Coarsely {
			value = "btrim(lower((" + value + `) COLLATE "C"), '` + filter.CoarseTrimmed + "')"
		}
		return value + " = ANY (" + arguments.Add(w.Values) + "::text[])"
	}})
	// The operators on json fail over some escapes, wherever in the row they are.
	side := `CASE WHEN strpos(%[1]s::text, E'\\u') > 0 THEN true ELSE ` + passes + " END"
	return logged + " AND (" + fmt.Sprintf(side, "data") + " OR " + fmt.Sprintf(side, "old") + " OR old IS NULL AND op <> 'insert')"
}

// oldlessKey finds a change that cannot be filtered. Like the keys of notices, it can at worst be taken for a row's.
const oldlessKey = "!oldless"

// index finds changes by the filter's columns, on both sides of an update, and other events by the given keys.
func (f *rowFilter) index(otherKeys []string) *driver.Index {
	return driver.NewIndex(f.InAnyTable(), append(otherKeys, oldlessKey), func(keys []string, event *driver.Event, maker filter.KeyMaker) []string {
		change, isChange := event.Value.(*Change)
		switch {
		case !isChange:
			return append(keys, event.Keys...)
		case change.entry.change.lacksOld():
			return append(keys, oldlessKey)
		}
		return maker.AppendKey(maker.AppendKey(keys, columns.Row(change.entry.data)), columns.Row(change.entry.change.Old))
	})
}

func lacksOldValues(through int64) error {
	return &reader.Error{
		Code: reader.CodeHistoryUnavailable, Oldest: through + 1,
		Message: fmt.Sprintf("changes up to local_seq %d were logged without their old values, so where cannot filter them; "+
			"start again with from=snapshot, and if this comes back, run `pgfeed migrate`", through),
	}
}
