// Package indexer reads the tables of any blockchain indexer that writes Postgres. They
// are append-only but for forks and pruning, and nothing is copied out of them.
//
// It needs no block hashes. A cursor has a digest of the rows that its client has had
// above the final block, and any difference from the rows that are there now is a fork.
package indexer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Options configure the source. A field that is left zero takes its default.
type Options struct {
	// HistoryRows is the most rows in one read. Defaults to 1,000.
	HistoryRows int
	// HistoryBlocks is the most blocks that one read with a filter on columns looks through. Defaults to 50,000.
	HistoryBlocks int64
}

// database is what the sources of one file share.
type database struct {
	pool    *pgxpool.Pool
	file    *Config
	options Options
	// tables is the one filter that the configuration decides, and fields has it with the others.
	tables *filter.Field
	fields filter.Fields

	catalog  atomic.Pointer[catalog]
	vettedAt atomic.Pointer[time.Time]
	promise  atomic.Pointer[promise]
	variants variants
	views    columns.ViewsInUse
}

// source reads a database as its file describes it, or as one of that file's [variants] does.
type source struct {
	*database
	variant
	config *Config
	// window is the latest that any read has made.
	window atomic.Pointer[window]
}

// New returns the source for one indexer's database.
func New(pool *pgxpool.Pool, config *Config, options Options) reader.Source {
	options.HistoryRows = cmp.Or(options.HistoryRows, 1000)
	options.HistoryBlocks = cmp.Or(options.HistoryBlocks, 50_000)
	d := &database{pool: pool, file: config, options: options}
	d.tables = &filter.Field{Name: filter.NameTables, Parse: config.spellTable, Complaint: "is not one of this indexer's tables, or needs its schema"}
	d.fields = filter.OfRows(d.tables)
	return &source{database: d, variant: variant{edition: config.edition()}, config: config}
}

// spellTable leaves a name that it does not know to [source.checkTables], which a grant comes before.
func (c *Config) spellTable(typed string) (filter.Path, bool) {
	if found, ok := c.findTable(typed); ok {
		return found, true
	}
	return filter.Path{typed}, true
}

func (s *source) checkTables(f filter.Filter) error {
	for _, name := range f.Values(s.tables) {
		if _, ok := s.config.findTable(name); !ok {
			return s.tables.Refusal(name)
		}
	}
	return nil
}

// findTable takes a name as SQL does, and then with its capitals.
func (c *Config) findTable(typed string) (found filter.Path, ok bool) {
	for _, fold := range []func(string) string{filter.LowerASCII, strings.Clone} {
		name := columns.ParseName(typed, fold)
		for _, t := range c.tables {
			if t.parsed.Table == name.Table && (name.Schema == "" || name.Schema == t.parsed.Schema) {
				found = append(found, t.Name)
			}
		}
		if found != nil {
			break
		}
	}
	return found, len(found) == 1
}

func (s *source) Kind() string { return "indexer" }

func (s *source) CommitTable() string { return s.config.commits[0] }

func (s *source) Channels(ctx context.Context) (channels []string, err error) {
	for _, table := range s.config.commits {
		channels, err = pgread.Channels(ctx, s.pool, table, []string{"pgfeed_notify"},
			table+" has no trigger that notifies, as after a new deployment; run `pgfeed migrate --source indexer`", "pgfeed_indexer")
		if err != nil {
			return nil, err
		}
	}
	return channels, nil
}

// Traits leave it private, since an indexer may keep more than the chain shows.
func (s *source) Traits() reader.Traits {
	traits := reader.Traits{Steady: true, MayUndoFinal: true, Tables: slices.Clone(s.config.commits), MoreCommitTables: s.config.commits[1:], Chain: s.config.chain}
	for _, t := range s.config.tables {
		traits.Tables = append(traits.Tables, t.Name)
	}
	traits.Tables = slices.Compact(slices.Sorted(slices.Values(traits.Tables)))
	return traits
}

func (s *source) Status(ctx context.Context) (reader.Status, error) {
	var found lookResult
	c, err := s.loadCatalog(ctx, freshCatalog)
	if err == nil {
		err = s.vet(ctx, c, freshCatalog)
	}
	if err == nil {
		err = reads.Send(ctx, s.pool, s.query(&found, c, lookNowhere).AddTo)
	}
	if err != nil {
		s.catalog.Store(nil)
		return reader.Status{}, explain(err)
	}
	status := s.statusOf(found.indexerStatus)
	status.Oldest, status.Final = found.oldest, found.highest
	return status, nil
}

func (s *source) statusOf(at indexerStatus) reader.Status {
	return reader.Status{Head: at.head, Final: at.final, HeadTime: at.headTime, Generation: strconv.FormatUint(s.generation, 16)}
}

func (s *source) Syntax() driver.Syntax {
	return driver.Syntax{Fields: s.fields, Starts: []driver.StartName{driver.StartBlock}, CursorSource: cursorSource, HasForks: true}
}

func (s *source) Open(query driver.Query) (driver.Reader, error) {
	if err := s.checkTables(query.Filter); err != nil {
		return nil, err
	}
	opened := s.confirmed(query.Confirmations).newStream()
	opened.filter, opened.byTable, opened.start, opened.reversible = query.Filter, query.ByTable, query.Start, query.IsReversible()
	s.views.Add(query.Filter.Columns())
	for _, f := range query.ByTable {
		s.views.Add(f.Columns())
	}
	return opened, opened.Resume(query.Start)
}

// AppendIdentity adds the row itself, since nothing else tells it from one that takes its place after a deep fork or a change of the file.
func (*source) AppendIdentity(text []byte, event *driver.Event) []byte {
	row := event.Value.(*Row)
	table, _ := json.Marshal(row.Table) // A string always marshals.
	data := row.whole
	if data == nil {
		data = event.Data
	}
	return fmt.Appendf(text, "block_num=%d\nseq=%d\ntable=%s\n%s", row.BlockNum, row.Seq, table, data)
}

func (s *source) Tail(reversible bool) driver.Tail {
	tail := s.newStream()
	tail.reversible, tail.isTail, tail.connection = reversible, true, &pgread.Dedicated{Kind: reads}
	return tail
}

func (s *source) ConfirmedTail(confirmations int64) driver.Tail {
	tail := s.confirmed(confirmations).newStream()
	tail.isTail = true
	return tail
}

// Every instance must spell a row alike, or a cursor's digest would hold on only some of them.
var reads = pgread.PlannedOnce(columns.Settings...)

var remedies = &pgread.Remedies{
	Missing: "the database does not fit the indexer's file: %s; check --indexer and --database-url",
	Denied:  "%s; grant SELECT on it to pgfeed's role, as `pgfeed grant ROLE` does",
}

// explain passes on Postgres's words for a statement that it cannot run, since a part of that comes from the file.
func explain(err error) error {
	const badStatement, badValue, unsupported = "42", "22", "0A"
	err = remedies.Explain(err)
	if pgcode.Is(err, badStatement, badValue, unsupported, pgcode.ReadOnlyTransaction) && !pgcode.IsFatal(err) {
		return pgread.Blocked("the SQL in the indexer's file does not work, or its status is not a query that only reads and gives head and final: %s", pgcode.Message(err))
	}
	return err
}

// These abilities are found at run time, so a wrong signature would silently turn one off.
var (
	_ interface {
		driver.Confirmer
		driver.Dependent
		driver.Examiner
		driver.Grouper
		driver.Tabular
	} = (*source)(nil)
	_ interface {
		pgread.Preparer
		pgread.Shortcut[position]
		pgread.Finisher
		pgread.Backward[*window]
	} = (*stream)(nil)
)
