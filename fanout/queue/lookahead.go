package queue

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Each change of a filter has its exact place, but a long list takes long to subscribe to.
// A change may be made early if no event before its place has one of its values, as with
// a new deposit address. A subscription to just those values shows that, so one plan can take in many changes.

const (
	// longList is the length from which that saves time.
	longList = 1000
	// These bound one look ahead.
	lookAheadValues = 10_000
	lookAheadTime   = 2 * time.Second
)

// countHarmless returns how many of a filter's next changes can be made at once, with the same items as a result.
func (f *filler) countHarmless(ctx context.Context, stored params.Values, changes []filterChange) (harmless int) {
	name, changes := editsOfOneList(stored, changes)
	ctx, cancel := context.WithTimeout(ctx, lookAheadTime)
	defer cancel()
	for harmless < len(changes) {
		touching := merge(stored, params.Values{name: nil})
		for _, change := range changes[harmless:] {
			touching[name] = append(touching[name], change.values[name]...)
		}
		position, err := f.firstPosition(ctx, touching, changes[len(changes)-1].after)
		// The event may have a value that had been changed by then, which the next look leaves out.
		before := sort.Search(len(changes), func(i int) bool { return changes[i].after >= position })
		if err != nil || before <= harmless {
			break
		}
		harmless = before
	}
	return harmless
}

// editsOfOneList returns the first changes for as long as they concern one long list, and leave something in it.
func editsOfOneList(stored params.Values, changes []filterChange) (name string, edits []filterChange) {
	if len(changes) == 0 {
		return "", nil
	}
	name = slices.Collect(maps.Keys(changes[0].values))[0]
	length, values := len(stored[name]), 0
	for i, change := range changes {
		values += len(change.values[name])
		if length < longList || length+change.growth == 0 || len(change.values) > 1 || change.values[name] == nil || values > lookAheadValues {
			return name, changes[:i]
		}
		length += change.growth
	}
	return name, changes
}

// firstPosition returns that of a filter's first event after the cursor, or never if it has none up to a position.
func (f *filler) firstPosition(ctx context.Context, stored params.Values, until int64) (int64, error) {
	selection, err := f.source.parseStored(stored)
	if err != nil {
		return 0, err
	}
	// A value can also decide as which op an update arrives, and whether one that shows no change does.
	_, selection.Filter = withoutDerived(selection.Filter).Split(func(node filter.Node) bool { return node.Name() == filter.NameColumns })
	subscription, err := f.subscribe(ctx, selection, &until)
	if err != nil {
		return 0, err
	}
	defer subscription.Close()
	for {
		events, err := subscription.Next(ctx)
		if errors.Is(err, reader.ErrEnded) {
			return never, nil
		} else if err != nil {
			return 0, err
		}
		for _, event := range events {
			if f.plan.takes(event) {
				return event.Cursor.Block, nil
			}
			// The rest is waiting for its confirmations, and may have any event.
			if progress, _ := event.Value.(reader.Progress); progress.Live && progress.Final < until && f.plan.latest.Confirmations > 0 {
				return progress.Final + 1, nil
			}
		}
	}
}
