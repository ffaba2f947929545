package inbox

import (
	"iter"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// A trigger fires after its statement, and by then the writer's own triggers and functions may have changed the
// row again. Those later changes are in the inbox first. The late row says so, and this file puts it back before them.

// version is where one version of a row lies.
type version struct {
	origin uint32
	place  pgtype.TID
}

type tableKey struct{ table, key string }

// links finds the rows of one transaction by what they have replaced, by what they have made, and by their key.
type links struct {
	rows            []Row
	replacers, made map[version]int
	lastOfKey       map[tableKey]int
}

// linkRows returns nil if no row is late.
func linkRows(rows []Row) *links {
	if !slices.ContainsFunc(rows, func(r Row) bool { return r.isLate }) {
		return nil
	}
	l := &links{rows: rows, replacers: map[version]int{}, made: map[version]int{}, lastOfKey: map[tableKey]int{}}
	for i := range rows {
		r := &rows[i]
		if r.oldPlace.Valid {
			l.replacers[version{r.Origin, r.oldPlace}] = i
		}
		if r.newPlace.Valid {
			l.made[version{r.Origin, r.newPlace}] = i
		}
		l.lastOfKey[tableKey{r.Change.Table, string(r.Change.Key)}] = i
	}
	return l
}

// successor returns the index of the change that truly came next after a late one, if that is among the rows.
func (l *links) successor(late int) (index int, found bool) {
	r := &l.rows[late]
	if r.Op != "delete" {
		index, found = l.replacers[version{r.Origin, r.newPlace}]
		return index, found
	}
	// The standing row leads back, through any updates, to the insert that took the key.
	index, found = l.made[version{r.Origin, r.standingPlace}]
	for steps := 0; found && l.rows[index].Op == "update" && steps < len(l.rows); steps++ {
		index, found = l.made[version{r.Origin, l.rows[index].oldPlace}]
	}
	if last := l.lastOfKey[tableKey{r.Change.Table, string(r.Change.Key)}]; !found && last > late {
		return last, true
	}
	return index, found
}

// inOrder yields one transaction's rows in the order in which each key was changed.
func inOrder(rows []Row) iter.Seq[*Row] {
	return func(yield func(*Row) bool) {
		l := linkRows(rows)
		// before has the late rows that belong right before each other row.
		before, isMoved := map[int][]int{}, map[int]bool{}
		for i := 0; l != nil && i < len(rows); i++ {
			if !rows[i].isLate {
				continue
			}
			next, found := l.successor(i)
			if rows[i].isLate = !found; found && next < i {
				before[next], isMoved[i] = append(before[next], i), true
			}
		}
		var visit func(int) bool
		visit = func(i int) bool {
			for _, late := range before[i] {
				if !visit(late) {
					return false
				}
			}
			if rows[i].isLate {
				return yieldAsItStands(rows[i], yield)
			}
			return yield(&rows[i])
		}
		for i := range rows {
			if !isMoved[i] && !visit(i) {
				return
			}
		}
	}
}

// yieldAsItStands is for a late row whose successor is in the log already. What it yields leaves every copy exact, with a filter or without.
func yieldAsItStands(r Row, yield func(*Row) bool) bool {
	switch {
	case r.standing != nil && r.Op == "delete":
		r.Op, r.Change.Data = "update", r.standing
	case r.standing != nil:
		r.Change.Data = r.standing
	case r.Op == "insert":
		inserted := r
		if !yield(&inserted) {
			return false
		}
		r.Op, r.Change.Old, r.Change.Data = "delete", r.Change.Data, nil
	default:
		r.Op, r.Change.Data = "delete", nil
	}
	return yield(&r)
}

// SafeCut returns how many rows of an unfinished transaction a batch should take. The last few wait, since late rows may yet belong before them.
func SafeCut(rows []Row) int {
	cut := len(rows) - len(rows)/16
	l := linkRows(rows)
	for i := len(rows) - 1; l != nil && i >= 0; i-- {
		if !rows[i].isLate {
			continue
		}
		if next, found := l.successor(i); found && min(i, next) < cut && max(i, next) >= cut {
			cut = min(i, next)
		}
	}
	if cut == 0 {
		return len(rows)
	}
	return cut
}
