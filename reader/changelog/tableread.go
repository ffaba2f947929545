package changelog

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// The function takes its snapshot after the table's lock, which no stricter level allows.
var tableReads = pgtx.NewKind("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY", pgread.LockTimeout, store.Guard, pgtx.Set("jit", "off"))

const (
	// maxScan is the most rows that one read with a filter looks through.
	maxScan = 50_000
	// pageBytes is the most in one read.
	pageBytes = 512 << 10
	// lockedPause is how long the reads of a table wait after one has not got its lock, so that they cannot take every turn.
	lockedPause = 500 * time.Millisecond
)

// tableRead asks for some of a table's present rows, in the order of its key.
type tableRead struct {
	table *store.Table
	// rows is nil without a filter. Postgres may return some that do not pass it.
	rows *binding
	// after is a stored key, or nil.
	after       []byte
	most, bytes int
	span        *pgread.Span
}

type tableRow struct {
	// data is nil for the row at which a read has looked through its span.
	storedKey, key, data []byte
}

// tablePage is what one read has found.
type tablePage struct {
	rows []tableRow
	// bytes is about what their messages take.
	bytes int
	// isCut says that more rows may follow.
	isCut bool
}

func (p tablePage) last() tableRow { return p.rows[len(p.rows)-1] }

func (s *source) readRows(ctx context.Context, state *store.State, read tableRead) (page tablePage, err error) {
	if locked, wasLocked := s.lockedTables.Load(read.table.Name); wasLocked && time.Since(locked.(failure).at) < lockedPause {
		return page, locked.(failure).err
	}
	wanted := wantedRows{}
	if read.rows != nil {
		if len(read.rows.nodes.Branches()) == 0 {
			return page, nil
		}
		wanted = wantedOf(read.rows.nodes)
	}
	wantedJSON, _ := json.Marshal(wanted) // Strings always marshal.
	encoding, began := state.Encoding, time.Now()
	err = tableReads.Fetch(ctx, s.pool, pgtx.Query{
		SQL: `SELECT ` + encoding.Stored("key") + `, ` + encoding.Key("key") + `, ` + encoding.Value("data") + `, bytes
			FROM pgfeed.snapshot($1, convert_from($2, getdatabaseencoding())::json, $3, $4, $5::text::jsonb, $6)`,
		Arguments: []any{read.table.Name, read.after, read.most, read.bytes, string(wantedJSON), min(max(read.span.Width(), int64(read.most)), maxScan)},
		Read: func(rows pgx.Rows) error {
			var row tableRow
			_, err := pgx.ForEachRow(rows, []any{&row.storedKey, &row.key, &row.data, &page.bytes}, func() error {
				page.rows = append(page.rows, row)
				return nil
			})
			return err
		},
	})
	if page.isCut = len(page.rows) >= read.most || page.rows != nil && page.bytes >= read.bytes; page.rows != nil && page.last().data == nil {
		page.isCut = true
		read.span.Exhausted(time.Since(began))
	}
	switch {
	case pgcode.Is(err, pgcode.LockNotAvailable):
		s.lockedTables.Store(read.table.Name, failure{err, time.Now()})
	case read.after != nil && pgcode.Is(err, pgcode.DataException):
		return page, pgread.ErrDamagedCursor
	case pgcode.Is(err, pgcode.Raised):
		return page, pgread.Blocked("%s can have no snapshot now: %s", read.table.Name, pgcode.Message(err))
	}
	return page, err
}

// wantedRows is a condition as pgfeed.spell_condition takes it. The zero value wants every row.
type wantedRows struct {
	Join  string       `json:"join,omitempty"`
	Parts []wantedRows `json:"parts,omitempty"`

	Column    string   `json:"column,omitempty"`
	Op        string   `json:"op,omitempty"`
	Values    []string `json:"values,omitempty"`
	IsNegated bool     `json:"is_negated,omitempty"`
	IsNumeric bool     `json:"is_numeric,omitempty"`
}

func wantedOf(nodes filter.Filter) (all wantedRows) {
	for _, w := range nodes.Where() {
		all.Parts = append(all.Parts, wantedBy(&filter.Condition{Test: &filter.Test{List: w}}))
	}
	if c := nodes.Condition(); c != nil && !c.IsAlways() {
		all.Parts = append(all.Parts, wantedBy(c))
	}
	if len(all.Parts) == 1 {
		return all.Parts[0]
	}
	if all.Parts != nil {
		all.Join = "AND"
	}
	return all
}

func wantedBy(c *filter.Condition) (wanted wantedRows) {
	if t := c.Test; t != nil {
		op := map[filter.Op]string{filter.Among: "=", filter.HasElement: "&&", filter.IsNull: "IS NULL"}[t.Op]
		if t.Op.Orders() {
			op = t.Op.Symbol()
		}
		return wantedRows{Column: t.List.Path, Op: op, Values: t.List.Values, IsNegated: t.IsNegated, IsNumeric: t.Bare == filter.Number}
	}
	if wanted.Join = "AND"; c.IsAny {
		wanted.Join = "OR"
	}
	for _, part := range c.Parts {
		wanted.Parts = append(wanted.Parts, wantedBy(part))
	}
	return wanted
}
