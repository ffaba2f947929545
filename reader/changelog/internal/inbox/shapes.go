package inbox

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// shaper tells a writer the shape of each row of a batch. A row has its table's description only if that has changed since the last audit.
type shaper struct {
	writer *store.Writer
	// types has those of the tables that may have any, as they are now.
	types map[string]*store.Types
	// last has the description that each table's last row had.
	last map[string]string
}

// No trigger hears of a change to a type, so the catalog is asked.
const typesSQL = `SELECT name, pgfeed.describe_types(relation, column_numbers) FROM pgfeed.tracked WHERE name = ANY ($1) AND relation IS NOT NULL`

func (b *batch) newShaper(ctx context.Context, log *store.Log, w *store.Writer) (*shaper, error) {
	s := &shaper{writer: w, types: map[string]*store.Types{}, last: map[string]string{}}
	for i := range b.rows {
		table := b.rows[i].change.Table
		if i > 0 && table == b.rows[i-1].change.Table && b.rows[i].description == "" {
			continue
		}
		if shape := w.ShapeOf(table); shape != nil && shape.Types != nil {
			s.types[table] = shape.Types
		} else if b.rows[i].description != "" {
			s.types[table] = nil
		}
	}
	if len(s.types) == 0 {
		return s, nil
	}
	return s, pgread.Fetch(ctx, log.Pool, pgtx.Query{SQL: typesSQL, Arguments: []any{slices.Collect(maps.Keys(s.types))}, Read: func(rows pgx.Rows) error {
		for rows.Next() {
			var (
				table string
				types *store.Types
			)
			if err := rows.Scan(&table, &types); err != nil {
				return err
			}
			s.types[table] = types
		}
		return nil
	}})
}

// see comes before a change, and is all that a row with the op "schema" needs.
func (s *shaper) see(r *row) error {
	table := r.change.Table
	types, mayDiffer := s.types[table]
	if last, isSeen := s.last[table]; !mayDiffer || isSeen && r.reason == "" && (r.description == "" || r.description == last) {
		return nil
	}
	s.last[table] = r.description

	var next store.Shape
	if r.description != "" {
		if err := json.Unmarshal([]byte(r.description), &next); err != nil {
			return err
		}
	} else if known := s.writer.ShapeOf(table); known != nil {
		next = *known
	} else {
		return nil
	}
	next.Types, next.WrittenAt = types, r.change.WrittenAt
	s.writer.Reshape(table, next, r.reason != "")
	return nil
}
