package changelog

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/params"
)

// mask hides the columns that a table's list has lost, in the changes that were written before it lost them.
type mask struct {
	// Shown are the names that remain, and Before is a time in microseconds.
	Shown  []string `json:"shown"`
	Before int64    `json:"before"`
}

// masks are by table.
type masks map[string]mask

// masksSQL finds those that may concern a change after the time $2, given the log's state s. Narrowing a
// list is a loss, which follows all such changes. Until that is numbered, there is a backlog or the head has not moved.
var masksSQL = `(
	SELECT json_object_agg(name, json_build_object('shown', mask, 'before', ` + micros("masked_before") + `)) FROM pgfeed.tracked
	WHERE mask IS NOT NULL AND (greatest(masked_before, lost_at) >= $2 OR s.has_backlog))`

func (m masks) of(table string, writtenAt int64) (found mask, applies bool) {
	found, applies = m[table]
	return found, applies && writtenAt <= found.Before
}

func (m mask) hides(column string) bool { return !slices.Contains(m.Shown, column) }

// apply takes a row as it is stored, or nil.
func (m mask) apply(row []byte) []byte {
	if row == nil {
		return nil
	}
	shown := []byte("{")
	for name, value := range gjson.ParseBytes(row).ForEach {
		if m.hides(name.Str) {
			continue
		}
		if len(shown) > 1 {
			shown = append(shown, ',')
		}
		shown = append(append(append(shown, name.Raw...), ':'), value.Raw...)
	}
	return append(shown, '}')
}

// checkMasks refuses a filter on a hidden column. It would pass nothing, and the time that it took would still tell of the values.
func (s *subscriber) checkMasks(v view, at position) error {
	for table := range v.masks {
		m, applies := v.masks.of(table, at.micros)
		if !applies || !s.concerns(table) {
			continue
		}
		for _, w := range s.rows.Canonical.Where() {
			if m.hides(w.Path) {
				return params.BadRequest(w.Name(), "`pgfeed track --columns` has left it out of the earlier changes of %s; filter by another column, or list it again", table)
			}
		}
	}
	return nil
}
