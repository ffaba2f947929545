package memento

import (
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// checkWhere refuses filters on act.data that would read every trace, or that could never match.
func checkWhere(f filter.Filter) error {
	for _, w := range f.Where() {
		if !f.Has(accounts) && !f.Has(actions) {
			return params.BadRequest(w.Name(), "it needs accounts or actions beside it, as in actions=eosio.token:transfer")
		}
		if err := checkPath(w); err != nil {
			return err
		}
	}
	return nil
}

func checkPath(w *filter.Where) error {
	if !w.HasPlainPath() {
		return params.BadRequest(w.Name(), "it is not a path into act.data with dots between its parts, such as where.to or where.items.0.id")
	}
	return nil
}

// actionData is the act.data of each of a trace's receipts. It is found only for streams that ask.
type actionData struct {
	finding sync.Once
	objects []string
}

// find takes the trace, and returns nil for nil.
func (d *actionData) find(trace []byte) []string {
	if d == nil {
		return nil
	}
	d.finding.Do(func() {
		for _, element := range gjson.Get(filter.Data(trace), "trace.action_traces").ForEach {
			if !element.IsObject() {
				continue
			}
			object := element.Get("act.data")
			// Without the contract's ABI, the data is a string of hex digits.
			if !object.IsObject() {
				object.Raw = ""
			}
			d.objects = append(d.objects, object.Raw)
		}
	})
	return d.objects
}

// finishMatching finishes for a subscriber's own read what SQL has begun, which cannot look into a trace.
func (s *stream) finishMatching(events []*driver.Event) []*driver.Event {
	if s.filter.ReadsData() {
		events = slices.DeleteFunc(events, func(event *driver.Event) bool { return event.Type != reader.TypeFork && !matches(s.filter, event) })
	}
	return s.withMatches(events)
}
