package queue

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/params"
)

// A queue's filter is stored as a row for each value, spelled as in a request and with the positions for which that holds.
// So a change writes only what it changes, and a queue that is behind still has its earlier filters.

// beginning comes before every position, and never after all of them.
const (
	beginning = -1
	never     = math.MaxInt64
)

// filterValue holds for the positions after addedAfter, up to and including removedAfter.
type filterValue struct {
	name, text               string
	addedAfter, removedAfter int64
}

// filterHistory is all the stored values of one queue.
type filterHistory []filterValue

// after returns the filter for what follows a position.
func (h filterHistory) after(position int64) params.Values {
	lists := params.Values{}
	for _, v := range h {
		if v.addedAfter <= position && position < v.removedAfter {
			lists[v.name] = append(lists[v.name], v.text)
		}
	}
	return lists
}

func (h filterHistory) latest() params.Values { return h.after(never - 1) }

// filterChange has the values that are added or removed after one position.
type filterChange struct {
	after  int64
	values params.Values
	// growth is how many more are added than removed.
	growth int
}

// changesAfter returns those that lie after a position, in order.
func (h filterHistory) changesAfter(position int64) []filterChange {
	changes := map[int64]filterChange{}
	note := func(v filterValue, after int64, growth int) {
		if after <= position || after == never || v.addedAfter == v.removedAfter {
			return
		}
		change, isKnown := changes[after]
		if !isKnown {
			change = filterChange{after: after, values: params.Values{}}
		}
		change.values[v.name], change.growth = append(change.values[v.name], v.text), change.growth+growth
		changes[after] = change
	}
	for _, v := range h {
		note(v, v.addedAfter, 1)
		note(v, v.removedAfter, -1)
	}
	return slices.SortedFunc(maps.Values(changes), func(a, b filterChange) int { return cmp.Compare(a.after, b.after) })
}

const (
	historySQL = `SELECT name, value, added_after, removed_after FROM pgfeed.queue_filters WHERE queue = $1`

	// sampleSQL has some values of each of the latest filter's lists, and reads no others.
	sampleSQL = `
		WITH RECURSIVE names (name) AS (
			SELECT ''::bytea
			UNION ALL
			SELECT (SELECT f.name FROM pgfeed.queue_filters f WHERE queue = $1 AND f.name > names.name ORDER BY f.name LIMIT 1) FROM names WHERE name IS NOT NULL)
		SELECT sample.* FROM names, LATERAL (` + historySQL + ` AND name = names.name AND removed_after IS NULL LIMIT 100) sample`
)

// readFilter takes one of the two queries above.
func (db *database) readFilter(ctx context.Context, query string, queue int64) (history filterHistory, err error) {
	var (
		v            filterValue
		name, text   []byte
		removedAfter *int64
	)
	err = db.fetch(ctx, pgtx.Query{SQL: query, Arguments: []any{queue}, Read: forEach([]any{&name, &text, &v.addedAfter, &removedAfter}, func() {
		// The values of one list come together, and share its name.
		if v.name != string(name) {
			v.name = string(name)
		}
		v.text, v.removedAfter = string(text), never
		if removedAfter != nil {
			v.removedAfter = *removedAfter
		}
		history = append(history, v)
	})})
	return history, err
}

// latestFilter is readFilter for a caller who is waiting.
func (db *database) latestFilter(ctx context.Context, query string, queue int64) (latest params.Values, err error) {
	err = db.persist(ctx, patience, func() error {
		history, err := db.readFilter(ctx, query, queue)
		latest = history.latest()
		return err
	})
	return latest, db.forClient(err)
}

// valueColumns has values as arrays for unnest.
type valueColumns struct {
	names, texts [][]byte
	isAdded      []bool
	bytes        int
}

func (c *valueColumns) add(lists params.Values, isAdded bool) {
	for name, list := range lists {
		for _, text := range list {
			c.names, c.texts, c.isAdded = append(c.names, []byte(name)), append(c.texts, []byte(text)), append(c.isAdded, isAdded)
			c.bytes += len(text)
		}
	}
}

// without returns the values of some lists that others lack.
func without(lists, others params.Values) params.Values {
	rest := params.Values{}
	for name, list := range lists {
		other := slices.Sorted(slices.Values(others[name]))
		for _, text := range list {
			if _, isShared := slices.BinarySearch(other, text); !isShared {
				rest[name] = append(rest[name], text)
			}
		}
	}
	return rest
}

// moveChangesSQL makes the changes after the positions from $2 to $3 hold after $4 instead. The caller has locked the queue's row.
const moveChangesSQL = `
	UPDATE pgfeed.queue_filters SET added_after = CASE WHEN added_after BETWEEN $2 AND $3 THEN $4 ELSE added_after END,
	       removed_after = CASE WHEN removed_after BETWEEN $2 AND $3 THEN $4 ELSE removed_after END
	WHERE queue = $1 AND (added_after BETWEEN $2 AND $3 OR removed_after BETWEEN $2 AND $3)
	  AND EXISTS (SELECT FROM pgfeed.queues WHERE id = $1 AND filter_revision = $5)`

// merge returns some lists with some of their names replaced.
func merge(lists, replaced params.Values) params.Values {
	merged := params.Values{}
	maps.Copy(merged, lists)
	maps.Copy(merged, replaced)
	return merged
}

func isSame(a, b params.Values) bool { return maps.EqualFunc(a, b, slices.Equal) }
