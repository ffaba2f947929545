package wal

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/inbox"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// largestChange is pgfeed.largest_change.
const largestChange = 512 << 20

// speller makes rows of a batch's changes, as their triggers would have.
type speller struct {
	writer *store.Writer
	state  *store.State
	// shapes has each table's as of the last row, and plans those that are known to fit it.
	shapes       map[string]*store.Shape
	plans        map[*relation]*plan
	descriptions map[string]string

	rows []inbox.Row
	// unspelled has the indexes of the rows that Postgres must finish.
	unspelled map[tableVersion][]int

	before, after []value
	scratch       []byte
	arena         segment.Arena
}

type tableVersion struct{ table, version string }

func newSpeller(w *store.Writer, state *store.State, rows []inbox.Row) *speller {
	return &speller{
		writer: w, state: state, rows: rows[:0],
		shapes: map[string]*store.Shape{}, plans: map[*relation]*plan{}, descriptions: map[string]string{}, unspelled: map[tableVersion][]int{},
	}
}

// addInboxRow follows the shapes that the writer will.
func (s *speller) addInboxRow(r inbox.Row) error {
	s.rows = append(s.rows, r)
	return s.reshape(r.Change.Table, r.Description)
}

// reshape takes "" for the shape that the table has.
func (s *speller) reshape(table, description string) error {
	if description == "" || description == s.descriptions[table] {
		return nil
	}
	s.shapes[table], s.descriptions[table] = &store.Shape{}, description
	clear(s.plans)
	return json.Unmarshal([]byte(description), s.shapes[table])
}

// planOf returns nil for a table whose first notice is yet to come. The loss or the start that comes with that covers this change.
func (s *speller) planOf(from *relation) *plan {
	if p := s.plans[from]; p != nil {
		return p
	}
	shape := s.shapes[from.table]
	if shape == nil {
		if shape = s.writer.ShapeOf(from.table); shape == nil {
			return nil
		}
		s.shapes[from.table] = shape
	}
	if !from.plan.isFor(shape) {
		table := s.state.Catalog.Table(from.table)
		from.plan = newPlan(from, shape, table != nil && table.Monetary == s.state.Slot.Monetary)
	}
	s.plans[from] = from.plan
	return from.plan
}

// addChange takes the index of its transaction in the batch, and that one's time.
func (s *speller) addChange(it *item, of int, at int64) (err error) {
	from := it.relation
	r := inbox.Row{Of: of, Op: it.op, Change: segment.Entry{Table: from.table, WrittenAt: at, Context: it.marks.context}}
	for _, d := range it.marks.descriptions {
		if d.name == from.table {
			r.Description = d.json
		}
	}
	if err := s.reshape(from.table, r.Description); err != nil {
		return err
	}
	p := s.planOf(from)
	if from.table == "" || p == nil {
		s.rows = append(s.rows, inbox.Row{Of: of})
		return nil
	}
	if s.before, s.after, err = readChange(it.tuples, s.before[:0], s.after[:0]); err != nil {
		return err
	}
	hasOld, hasNew := it.op != "insert", it.op != "delete"
	switch {
	case from.isForeign:
		return s.lose(r, "a partition was detached and made part of another table")
	case from.trustedVersion != "" && from.trustedVersion != s.shapes[from.table].Version:
		return s.lose(r, unannounced)
	case p.misfit != "":
		return s.lose(r, p.misfit)
	case hasOld && len(s.before) != len(from.Columns), hasNew && (len(s.after) != len(from.Columns) || slices.ContainsFunc(s.after, func(v value) bool { return v.isUnchanged })):
		return s.lose(r, "it was written while it or a partition lacked its REPLICA IDENTITY FULL")
	}
	var oldKey []byte
	if hasOld {
		oldKey, r.Change.Old = s.spell(p.key, s.before), s.spell(p.columns, s.before)
	}
	if r.Change.Key = oldKey; hasNew {
		r.Change.Key, r.Change.Data = s.spell(p.key, s.after), s.spell(p.columns, s.after)
	}
	if r.Change.Size() > largestChange {
		return s.lose(r, "a change was too large to log; leave its large columns out with pgfeed track --columns")
	}
	if hasOld && !bytes.Equal(oldKey, r.Change.Key) {
		deleted := r
		deleted.Op, deleted.Change.Key, deleted.Change.Data = "delete", oldKey, nil
		r.Op, r.Change.Old = "insert", nil
		s.add(deleted, p)
	}
	s.add(r, p)
	return nil
}

func (s *speller) spell(fields []field, values []value) []byte {
	s.scratch = appendObject(s.scratch[:0], fields, values)
	return s.arena.Copy(s.scratch)
}

func (s *speller) add(r inbox.Row, p *plan) {
	if p.needsDatabase {
		of := tableVersion{r.Change.Table, s.shapes[r.Change.Table].Version}
		s.unspelled[of] = append(s.unspelled[of], len(s.rows))
	}
	s.rows = append(s.rows, r)
}

func (s *speller) lose(r inbox.Row, reason string) error {
	s.rows = append(s.rows, lossOf(r, reason))
	return nil
}

func lossOf(r inbox.Row, reason string) inbox.Row {
	return inbox.Row{Of: r.Of, Op: "reset", Reason: reason, Change: segment.Entry{Table: r.Change.Table, WrittenAt: r.Change.WrittenAt}}
}
