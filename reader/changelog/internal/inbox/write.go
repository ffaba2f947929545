package inbox

import (
	"context"
	"iter"

	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// Write gives rows to a writer, each in its shape, and commits the transactions before the index done.
func Write(ctx context.Context, log *store.Log, w *store.Writer, rows []Row, done int) error {
	shapes, err := newShaper(ctx, log, w, rows)
	if err != nil {
		return err
	}
	for own := range byTransaction(rows) {
		for r := range inOrder(own) {
			if err := write(w, shapes, r); err != nil {
				return err
			}
		}
		if own[0].Of < done {
			w.Commit()
		}
	}
	return nil
}

func byTransaction(rows []Row) iter.Seq[[]Row] {
	return func(yield func([]Row) bool) {
		for len(rows) > 0 {
			count := 1
			for count < len(rows) && rows[count].Of == rows[0].Of {
				count++
			}
			if !yield(rows[:count]) {
				return
			}
			rows = rows[count:]
		}
	}
}

var kinds = map[string]segment.Kind{"insert": segment.Insert, "update": segment.Update, "delete": segment.Delete}

func write(w *store.Writer, shapes *shaper, r *Row) error {
	// A row of format 1 has no time.
	if r.Change.WrittenAt == 0 {
		r.Change.WrittenAt = w.Now()
	}
	switch kind, isChange := kinds[r.Op]; {
	case isChange:
		if err := shapes.see(r); err != nil {
			return err
		}
		r.Change.Kind = kind
		w.Change(r.Change)
	case r.Op == "schema":
		return shapes.see(r)
	case r.Op == "reset" && r.Reason != "":
		w.Lose(r.Change.Table, r.Reason)
	case r.Op == "reset" && r.Origin == 0:
		w.Lose(r.Change.Table, "it was reset")
	case r.Op == "reset":
		w.Lose(r.Change.Table, "TRUNCATE emptied it or a partition")
	}
	return nil
}

// CountPartitions lets the audit check that a new partition has just the rows that were logged.
func CountPartitions(rows []Row, catalog *store.Catalog) (counts []store.Partition) {
	indexes := map[store.Partition]int{}
	var table *store.Table
	for i := range rows {
		r := &rows[i]
		if table == nil || table.Name != r.Change.Table {
			table = catalog.Table(r.Change.Table)
		}
		if table == nil || r.Change.Key == nil || r.Origin == 0 || r.Origin == table.Relation {
			continue
		}
		partition := store.Partition{Table: table.Name, Origin: r.Origin}
		at, isKnown := indexes[partition]
		if !isKnown {
			at, indexes[partition], counts = len(counts), len(counts), append(counts, partition)
		}
		counts[at].LastID = max(counts[at].LastID, r.ID)
		switch r.Op {
		case "insert":
			counts[at].Added++
		case "delete":
			counts[at].Added--
		}
	}
	return counts
}
