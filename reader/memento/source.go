// Package memento reads the database of Antelope's Memento: the transactions
// of a chain such as WAX, EOS or Telos, with its forks.
//
// TRANSACTIONS holds one branch at a time and decides what is delivered.
// EVENT_LOG is replayed by id beside it, and tells where that branch changed.
package memento

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Memento stores no chain id, and block numbers never lose their meaning. A
// cursor from another chain is recognised by its last trace.
const generation = "memento"

// Options configure the source. A zero takes the default.
type Options struct {
	// HistoryBlocks is the most blocks that one filtered read looks through: 50,000.
	HistoryBlocks int64
	// HistoryRows is the most traces in one read of final blocks: 1,000.
	HistoryRows int
	// LogRows is the most traces in one read above the final block: 1,000.
	LogRows int
	// Retention is the least that the database keeps of history: the writer's
	// --keepdays, or TimescaleDB's policy. Where traces are rare, it proves that
	// the blocks before the first were empty and not pruned. The default is to
	// assume that for a cursor of up to an hour.
	Retention time.Duration
}

type source struct {
	pool    *pgxpool.Pool
	options Options

	mu       sync.Mutex
	tables   tables
	probedAt time.Time
	// hasReadLog says that EVENT_LOG could be read at some time.
	hasReadLog bool
}

// tables says which of the optional tables this role can read.
type tables struct {
	log, backup bool
}

// New returns a source that needs only SELECT on the database.
func New(pool *pgxpool.Pool, options Options) reader.Source {
	options.HistoryBlocks = cmp.Or(options.HistoryBlocks, 50_000)
	options.HistoryRows = cmp.Or(options.HistoryRows, 1000)
	options.LogRows = cmp.Or(options.LogRows, 1000)
	return &source{pool: pool, options: options}
}

func (s *source) Kind() string { return "memento" }

func (s *source) CommitTable() string { return "sync" }

func (s *source) Traits() reader.Traits {
	return reader.Traits{Public: true, Steady: true, Tables: []string{"sync", "transactions", "receipts", "event_log", "bkp_traces"}}
}

func (s *source) Status(ctx context.Context) (reader.Status, error) {
	v, err := s.lookAtAll(ctx)
	if err != nil {
		s.forgetTables()
		return reader.Status{}, remedies.Explain(err)
	}
	status := v.status()
	status.Oldest = v.oldestReadable()
	return status, nil
}

// lookAtAll takes the view of a filtered stream, which covers RECEIPTS as well.
func (s *source) lookAtAll(ctx context.Context) (view, error) {
	tables, err := s.optionalTables(ctx, startProbeAge)
	if err != nil {
		return view{}, err
	}
	probe := s.newStream()
	probe.shape = viewShape{tables: tables, filtered: true}
	return pgread.Snapshot(ctx, s.pool, func(db *pgtx.Tx) (view, error) { return probe.Look(ctx, db, &position{}) })
}

func (s *source) Examine(ctx context.Context) []driver.Finding {
	_, err := s.Tail(true).Start(ctx)
	findings := []driver.Finding{{Check: "event log", Text: "EVENT_LOG is in use, so forks can be followed", Err: err}}
	v, err := s.lookAtAll(ctx)
	if err == nil && v.newest == 0 && v.head > 0 {
		findings = append(findings, driver.Finding{
			Check: "traces", IsWarning: true,
			Text: "there are none; run the writer without --notraces or, if its accounts are just quiet, give serve --source-retention",
		})
	}
	return findings
}

func (s *source) Channels(ctx context.Context) ([]string, error) {
	return pgread.Channels(ctx, s.pool, s.CommitTable(), []string{"pgfeed_notify"},
		"SYNC has no enabled pgfeed trigger; run `pgfeed migrate --source memento`", "pgfeed_memento")
}

func (*source) Syntax() driver.Syntax {
	return driver.Syntax{Fields: fields, Starts: []driver.StartName{driver.StartBlock}, CursorSource: cursorSource, HasForks: true, Includes: driver.IncludeMatches}
}

func (s *source) Open(query driver.Query) (driver.Reader, error) {
	opened := s.newStream()
	opened.filter, opened.start, opened.reversible, opened.confirmations = query.Filter, query.Start, query.IsReversible(), query.Confirmations
	opened.tellsMatches = query.Include.Has(driver.IncludeMatches)
	return opened, cmp.Or(checkWhere(query.Filter), opened.Resume(query.Start))
}

func (*source) AppendIdentity(text []byte, event *driver.Event) []byte {
	return fmt.Appendf(text, "block_num=%d\nseq=%d\n", event.Cursor.Block, event.Cursor.Seq)
}

func (s *source) Tail(reversible bool) driver.Tail {
	tail := s.newStream()
	tail.reversible, tail.tail = reversible, &tailState{}
	return tail
}

// ConfirmedTail implements [driver.Confirmer]. Only a reversible tail ever makes a connection of its own.
func (s *source) ConfirmedTail(confirmations int64) driver.Tail {
	tail := s.newStream()
	tail.confirmations, tail.tail = confirmations, &tailState{}
	return tail
}

// optionalTables asks the catalog again if the last answer is older than maxAge.
func (s *source) optionalTables(ctx context.Context, maxAge time.Duration) (tables, error) {
	s.mu.Lock()
	known, probedAt := s.tables, s.probedAt
	s.mu.Unlock()
	if !probedAt.IsZero() && time.Since(probedAt) < maxAge {
		return known, nil
	}

	probe := "SELECT " + pgread.Readable("event_log") + ", " + pgread.Readable("bkp_traces")
	if err := s.pool.QueryRow(ctx, probe).Scan(&known.log, &known.backup); err != nil {
		return tables{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tables, s.probedAt, s.hasReadLog = known, time.Now(), s.hasReadLog || known.log
	return known, nil
}

// forgetTables follows a failure, whose cause may be the loss of an optional table.
func (s *source) forgetTables() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.probedAt = time.Time{}
}

var remedies = pgread.ChainRemedies("a Memento database")

// logUnreadable takes a log that has gone away for one that will come back.
func (s *source) logUnreadable() error {
	failure := pgread.Misconfigured("EVENT_LOG is missing or not granted, so forks cannot be followed; " +
		"run the Memento writer with --events=N and grant SELECT on the table, as `pgfeed grant ROLE` does, or subscribe with irreversible=true")
	s.mu.Lock()
	defer s.mu.Unlock()
	failure.Retry = s.hasReadLog
	return failure
}

// These abilities are found at run time, so a wrong signature would silently turn one off.
var (
	_ interface {
		driver.Confirmer
		driver.Examiner
		driver.Grouper
	} = (*source)(nil)
	_ interface {
		pgread.Preparer
		pgread.Shortcut[position]
		pgread.Finisher
		pgread.Backward[view]
	} = (*stream)(nil)
)
