// Package changelog follows any table with a primary key. Triggers put each
// change in an inbox; a sequencer numbers the transactions that have committed and
// moves them to a log; streams read the log. Writers never wait for one another.
// An audit of the catalog adds what no trigger tells: losses and changes of schema.
package changelog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Options configure the source. A zero takes the default.
type Options struct {
	// Retain is how long a change stays in the log: 7 days.
	Retain time.Duration
	// HistoryRows is the most changes or rows in one read: 1,000.
	HistoryRows int
	// Logger hears of a log that cannot be pruned. It defaults to slog's.
	Logger *slog.Logger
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
	// numberingFailure is nil unless the last attempt to number changes has failed.
	numberingFailure atomic.Pointer[failure]
	knownEncoding    atomic.Pointer[encoding]
	// maintainedAt is when the audit in the background last succeeded, in Unix nanoseconds.
	maintainedAt atomic.Int64
	auditTime    *rate.Limiter
	// formsInUse has a bit for each form of a change that a stream has asked for, so that a tail can reckon with its memory.
	formsInUse atomic.Uint32
}

// New returns the source, which is also a Prometheus collector.
func New(pool *pgxpool.Pool, options Options) reader.Source { return newSource(pool, options) }

func newSource(pool *pgxpool.Pool, options Options) *source {
	options.Retain = cmp.Or(options.Retain, 7*24*time.Hour)
	options.HistoryRows = cmp.Or(options.HistoryRows, 1000)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	return &source{pool: pool, options: options, pace: rate.NewLimiter(rate.Every(10*time.Millisecond), 3), auditTime: newAuditTime()}
}

func (s *source) Kind() string { return "table" }

func (s *source) CommitTable() string { return "pgfeed.inbox" }

func (s *source) Status(ctx context.Context) (reader.Status, error) {
	var v view
	err := pgread.Send(ctx, s.pool, v.query(noPosition))
	status := v.status()
	status.Oldest = v.floor.seq + 1
	return status, s.explain(ctx, err)
}

func (s *source) Channels(ctx context.Context) ([]string, error) {
	channels, err := pgread.Channels(ctx, s.pool, s.CommitTable(), []string{"pgfeed_notify"},
		"pgfeed.inbox has no trigger that notifies; use --wake wal, or run `pgfeed migrate --source table`", "pgfeed_table")
	if err != nil {
		return nil, err
	}
	var twoPhase bool
	if err := s.pool.QueryRow(ctx, "SELECT current_setting('max_prepared_transactions') <> '0'").Scan(&twoPhase); err != nil {
		return nil, err
	}
	if twoPhase {
		return nil, pgread.Misconfigured("max_prepared_transactions is set, and NOTIFY would make PREPARE TRANSACTION fail; use --wake wal")
	}
	return channels, nil
}

// AppendIdentity needs most of a change's fields. The rows of a snapshot differ only by table and key, and a local_seq
// that is used again after a failover only by received_at. An update that moves a row between two
// queues' filters is a delete in one and an insert in the other, which op tells apart.
func (*source) AppendIdentity(text []byte, event *driver.Event) []byte {
	appendTable := func(name string) []byte {
		if name == "" {
			return text
		}
		quoted, _ := json.Marshal(name) // A string always marshals.
		return fmt.Appendf(text, "table=%s\n", quoted)
	}
	switch value := event.Value.(type) {
	case *Change:
		text = fmt.Appendf(appendTable(value.Table), "op=%q\nkey=%s\ngeneration=%q\nlocal_seq=%d\nreceived_at=", value.Op, value.Key, value.Generation, value.LocalSeq)
		return append(appendTime(text, value.ReceivedAt), '\n')
	case Loss:
		// A loss begins a generation of its own.
		return fmt.Appendf(appendTable(value.Table), "generation=%q\n", value.Generation)
	case Schema:
		c := event.Cursor
		return fmt.Appendf(appendTable(value.Table), "%d %d %d %s", c.Block, c.Seq, c.Branch, c.Detail)
	}
	return text
}

// Traits leave it private, since its rows are an application's own, and unsteady, since a table may rightly be idle.
func (s *source) Traits() reader.Traits {
	return reader.Traits{Tables: []string{"pgfeed.changes", "pgfeed.log_state", "pgfeed.tracked"}}
}

var remedies = &pgread.Remedies{
	Missing: "this database has no change log, or an old one (%s); check --database-url, and run `pgfeed track TABLE` or `pgfeed migrate`",
	Denied: "%s; pgfeed's role needs USAGE on the schema pgfeed, SELECT on its tables changes, log_state and tracked, " +
		"and EXECUTE on its functions sequence_changes, prune_changes and snapshot",
}

// These abilities are found at run time, so a wrong signature would silently turn one off.
var (
	_ interface {
		driver.Examiner
		driver.Grouper
		driver.Maintainer
		driver.Narrower
		driver.Resolver
		driver.Sealer
		driver.Sequencer
		driver.Settler
	} = (*source)(nil)
	_ interface {
		pgread.Preparer
		pgread.Shortcut[position]
		pgread.Finisher
	} = (*subscriber)(nil)
	_ interface {
		pgread.Preparer
		pgread.Shortcut[position]
	} = (*tail)(nil)
)
