// Package changelog follows any table with a primary key. Triggers put each
// change in an inbox; a sequencer numbers those that have committed and moves
// them to a log; streams read the log. Writers never wait for one another.
package changelog

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/internal/pgcode"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Options configure the source. A zero takes the default.
type Options struct {
	// Retain is how long a change stays in the log: 7 days.
	Retain time.Duration
	// HistoryRows is the most changes or rows in one read: 1,000.
	HistoryRows int
}

type source struct {
	pool    *pgxpool.Pool
	options Options
	// pruneAt is when the log is next pruned, in Unix nanoseconds.
	pruneAt atomic.Int64
	// halvings shrink the sequencer's step while its rows are too large for its time.
	halvings atomic.Int32
	// pace lets the commits of busy writers share a step. A lone commit does not wait.
	pace *rate.Limiter
}

// New returns the source, which is a [reader.Sequencer] and a Prometheus collector.
func New(pool *pgxpool.Pool, options Options) reader.Source {
	options.Retain = cmp.Or(options.Retain, 7*24*time.Hour)
	options.HistoryRows = cmp.Or(options.HistoryRows, 1000)
	return &source{pool: pool, options: options, pace: rate.NewLimiter(rate.Every(10*time.Millisecond), 3)}
}

func (s *source) Kind() string { return "table" }

func (s *source) CommitTable() string { return "pgfeed.inbox" }

func (s *source) Status(ctx context.Context) (reader.Status, error) {
	v, err := scanView(s.pool.QueryRow(ctx, viewSQL, 0, 0))
	status := v.status()
	status.Oldest = v.floor.seq + 1
	return status, explain(err)
}

func (s *source) Channels(ctx context.Context) ([]string, error) {
	installed, err := pgread.HasTrigger(ctx, s.pool, s.CommitTable(), "pgfeed_notify")
	if err != nil {
		return nil, err
	}
	if !installed {
		return nil, pgread.Misconfigured("pgfeed.inbox has no trigger that notifies; use --wake wal, or run `pgfeed migrate --source table`")
	}
	var twoPhase bool
	if err := s.pool.QueryRow(ctx, "SELECT current_setting('max_prepared_transactions') <> '0'").Scan(&twoPhase); err != nil {
		return nil, err
	}
	if twoPhase {
		return nil, pgread.Misconfigured("max_prepared_transactions is set, and NOTIFY would make PREPARE TRANSACTION fail; use --wake wal")
	}
	return []string{"pgfeed_table"}, nil
}

func (s *source) Open(raw reader.Request) (reader.Reader, error) {
	parsed, err := parseRequest(raw)
	if err != nil {
		return nil, err
	}
	return s.newStream(parsed), nil
}

func (s *source) Tail(bool) reader.Reader {
	tail := s.newStream(request{})
	tail.isTail = true
	return tail
}

func explain(err error) error {
	switch {
	case pgcode.Is(err, pgcode.NoSuchTable, pgcode.NoSuchSchema):
		return pgread.Misconfigured("this database has no change log; check --database-url, and run `pgfeed track TABLE`")
	case pgcode.Is(err, pgcode.NoPrivilege):
		return pgread.Misconfigured("%s; pgfeed's role needs USAGE on the schema pgfeed, SELECT on its tables changes, log_state and tracked, "+
			"and EXECUTE on its functions sequence_changes, prune_changes and snapshot", pgcode.Message(err))
	}
	return err
}
