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

func newShaper(ctx context.Context, log *store.Log, w *store.Writer, rows []Row) (*shaper, error) {
	s := &shaper{writer: w, types: map[string]*store.Types{}, last: map[string]string{}}
	for i := range rows {
		table := rows[i].Change.Table
		if i > 0 && table == rows[i-1].Change.Table && rows[i].Description == "" {
			continue
		}
		if shape := w.ShapeOf(table); shape != nil && shape.Types != nil {
			s.types[table] = shape.Types
		} else if rows[i].Description != "" {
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
func (s *shaper) see(r *Row) error {
	table := r.Change.Table
	types, mayDiffer := s.types[table]
	if last, isSeen := s.last[table]; !mayDiffer || isSeen && r.Reason == "" && (r.Description == "" || r.Description == last) {
		return nil
	}
	s.last[table] = r.Description

	var next store.Shape
	if r.Description != "" {
		if err := json.Unmarshal([]byte(r.Description), &next); err != nil {
			return err
		}
	} else if known := s.writer.ShapeOf(table); known != nil && known.Types != nil {
		next = *known
	} else {
		return nil
	}
	next.Types, next.WrittenAt = types, r.Change.WrittenAt
	s.writer.Reshape(table, next, r.Reason != "")
	return nil
}
