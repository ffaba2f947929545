package queue

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

const (
	// A filter may have as many values as a subscription.
	maxFilterValues = params.MaxListValues
	maxFilterBytes  = 16 << 20
	// maxRemovedBytes bounds the values that a queue keeps only because it has yet to reach their removal.
	maxRemovedBytes = 2 * maxFilterBytes
)

var (
	errLargeFilter = params.BadRequest("request", "a queue's filter takes at most %d values and 16 MiB", maxFilterValues)
	errManyChanges = unavailable("the queue has yet to reach too many changes of its filter, as when it is full or stalled; drain it, and try again")
)

// editor changes the filters and settings of queues.
type editor struct {
	db     *database
	source *source
}

// edit is a change of a queue's filter that the source has checked.
type edit struct {
	values valueColumns
	// after is the last position for which the earlier filter holds.
	after int64
	// isWhole says that it was made from the whole filter, and so holds only if that is still the same.
	isWhole bool
	// outcome has all the lists of the new filter, though maybe not all their values.
	outcome params.Values
}

// replaceLists plans a change that replaces some lists, and removes those that it names with nil. It returns nil if that makes no difference.
func (ed *editor) replaceLists(ctx context.Context, q storedQueue, changes params.Values) (*edit, error) {
	stored, err := ed.db.latestFilter(ctx, historySQL, q.id)
	if err != nil {
		return nil, err
	}
	selection, err := ed.source.load(ctx, stored)
	if err != nil {
		return nil, err
	}
	present := storedForm(selection)
	if err := ed.checkReplacements(present, changes); err != nil {
		return nil, err
	}
	merged := merge(params.FromStored(present), changes)
	maps.DeleteFunc(merged, func(_ string, values []string) bool { return values == nil })
	now, next, err := ed.source.locateNow(ctx, merged)
	if err != nil {
		return nil, err
	}
	e := &edit{after: now.WholeBlock(), isWhole: true, outcome: next}
	e.values.add(without(next, stored), true)
	e.values.add(without(stored, next), false)
	if e.values.names == nil && q.isCanonical {
		return nil, nil
	}
	return e, nil
}

// checkReplacements refuses the names that replaceLists cannot take.
func (ed *editor) checkReplacements(present, changes params.Values) error {
	if err := ed.source.syntax.CheckNames(changes); err != nil {
		return err
	}
	// A misspelt name would leave the one that was meant in force without a word, but a request may be sent twice.
	kept := slices.DeleteFunc(slices.Sorted(maps.Keys(present)), func(name string) bool { return changes.Has(name) || !params.IsWhere(name) })
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		switch isRemoved := changes[name] == nil; {
		case !isRemoved && !ed.source.syntax.Selects(name):
			return params.BadRequest(name, "it is neither a filter nor a setting; only a queue that has lost its position takes a new start, by resume")
		case isRemoved && params.IsWhere(name) && !present.Has(name) && len(kept) > 0:
			return params.BadRequest(fmt.Sprintf("%.64s", name), "the queue has no such filter, but it has %s", kept[0])
		}
	}
	return nil
}

// respell stores a filter that a migration has converted as the source spells it.
func (ed *editor) respell(ctx context.Context, q storedQueue) error {
	e, err := ed.replaceLists(ctx, q, nil)
	if err != nil || e == nil {
		return err
	}
	return ed.write(ctx, q, e, q.settings)
}

// editLists plans a change that adds and removes values. The source checks them beside a sample of the other lists, so no list is read whole.
func (ed *editor) editLists(ctx context.Context, q storedQueue, add, remove params.Values) (*edit, error) {
	sample, err := ed.db.latestFilter(ctx, sampleSQL, q.id)
	if err != nil {
		return nil, err
	}
	e := &edit{outcome: sample}
	removed, err := ed.spell(ctx, e, remove)
	if err != nil && reader.Classify(err) == reader.Blocked {
		return ed.removeRefused(ctx, q, add, remove, err)
	}
	if err != nil {
		return nil, err
	}
	added, err := ed.spell(ctx, e, add)
	if err != nil {
		return nil, err
	}
	for name, rest := range without(added, without(added, removed)) {
		return nil, params.BadRequest(name, "%.128q is both added and removed; give one of the two", rest[0])
	}
	e.values.add(added, true)
	e.values.add(removed, false)
	e.outcome = merge(sample, added)
	return e, nil
}

// removeRefused takes out values that the source no longer accepts, such as a table that is gone. That needs the whole lists.
func (ed *editor) removeRefused(ctx context.Context, q storedQueue, add, remove params.Values, refusal error) (*edit, error) {
	stored, err := ed.db.latestFilter(ctx, historySQL, q.id)
	if err != nil {
		return nil, err
	}
	selection, err := ed.source.syntax.ParseSelection(remove)
	removed := storedForm(ed.source.resolve(ctx, selection))
	if err != nil || len(removed) != len(remove) || len(removed) == 0 || len(without(removed, stored)) > 0 {
		return nil, refusal
	}
	rest := params.FromStored(without(stored, removed))
	for name := range merge(removed, add) {
		if rest[name] = append(rest[name], add[name]...); stored[name] == nil || rest[name] == nil {
			return nil, refusal
		}
	}
	return ed.replaceLists(ctx, q, rest)
}

// spell returns values for an edit's lists as they are stored, and moves the edit to the present.
func (ed *editor) spell(ctx context.Context, e *edit, typed params.Values) (params.Values, error) {
	if len(typed) == 0 {
		return nil, nil
	}
	names, spelled := slices.Sorted(maps.Keys(e.outcome)), params.Values{}
	for name, values := range typed {
		i := slices.Index(names, name)
		if i < 0 {
			i = slices.IndexFunc(names, func(stored string) bool { return strings.EqualFold(stored, strings.ReplaceAll(name, `"`, "")) })
		}
		if strings.EqualFold(name, driver.NameConfirmations) {
			return nil, params.BadRequest(driver.NameConfirmations, "it is one number and no list; give it in the query string")
		}
		if strings.EqualFold(name, params.NameCondition) {
			return nil, params.BadRequest(params.NameCondition, "it is one condition and no list; give it whole, in the query string")
		}
		// Without the list, the queue takes every value. To begin one here would narrow it.
		if i < 0 {
			return nil, params.BadRequest(fmt.Sprintf("%.64s", name), "the queue has no such list, and has [%s]; to begin one, give it whole", strings.Join(names, ", "))
		}
		if strings.Trim(strings.Join(values, ""), ", \t") == "" {
			return nil, params.BadRequest(names[i], "the list is empty; give the values to add or remove")
		}
		spelled[names[i]] = append(spelled[names[i]], values...)
	}
	now, canonical, err := ed.source.locateNow(ctx, merge(params.FromStored(e.outcome), spelled))
	for name := range spelled {
		spelled[name] = canonical[name]
	}
	e.after = now.WholeBlock()
	return spelled, err
}
