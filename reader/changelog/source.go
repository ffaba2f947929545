// Package changelog follows any table with a key. A capture hands each transaction that has committed to the
// log, which numbers its changes and keeps them in compressed segments. Streams filter those in memory.
// Writers never wait for one another. An audit of the catalog adds what no trigger tells: losses and changes of schema.
package changelog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/schema"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/wal"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Options configure the source. A zero takes the default.
type Options struct {
	// Retain is how long a change stays in the log. A hub that runs stores it in the
	// database, for all servers. The default is what is stored, or else 7 days.
	Retain time.Duration
	// HistoryRows is the most changes or rows in one read: 1,000.
	HistoryRows int
	// CacheBytes is the memory for segments of the log, which all who are behind share: 64 MiB.
	CacheBytes int
	// SlotConfig leads to the same database without a pooler, for the replication slot. It defaults to the pool's.
	SlotConfig *pgxpool.Config
	// Logger hears of a log that cannot be pruned, and of the slot. It defaults to slog's.
	Logger *slog.Logger
}

type source struct {
	pool    *pgxpool.Pool
	options Options
	log     *store.Log
	*sequencer
	*auditor
	*voucher
	lookups atomic.Pointer[lookups]
	// lockedTables has a [failure] for each table whose snapshot has not got its lock.
	lockedTables sync.Map
	// formsInUse has a bit for each form of a change that a stream has asked for, so that a tail can reckon with its memory.
	formsInUse atomic.Uint32
	views      columns.ViewsInUse
	answers    answers
}

// New returns the source, which is also a Prometheus collector.
func New(pool *pgxpool.Pool, options Options) reader.Source { return newSource(pool, options) }

func newSource(pool *pgxpool.Pool, options Options) *source {
	options.HistoryRows = cmp.Or(options.HistoryRows, 1000)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	log := store.New(pool, cmp.Or(options.CacheBytes, 64<<20))
	capture := wal.New(log, options.SlotConfig, options.Logger)
	return &source{pool: pool, options: options, log: log, sequencer: newSequencer(capture), auditor: newAuditor(log), voucher: newVoucher()}
}

func (s *source) Kind() string { return "table" }

func (s *source) CommitTable() string { return "pgfeed.inbox" }

func (s *source) Status(ctx context.Context) (reader.Status, error) {
	backlog, slot, state, err := s.capture.Measure(ctx)
	if err != nil {
		// What keeps this from the inbox also stalls the sequencer, which reports it.
		if state, err = s.log.Recent(ctx, 0); err != nil {
			return reader.Status{}, s.explain(ctx, err)
		}
	}
	status := statusOf(state)
	status.Oldest, status.Backlog, status.BacklogAge = state.Floor.Seq+1, backlog.Changes, backlog.Age()
	if status.Capture = "triggers"; state.Slot != nil {
		status.Capture, status.Slot = "wal", &reader.Slot{Name: slot.Name, IsRead: slot.IsRead, HeldBytes: slot.HeldBytes, LimitBytes: slot.LimitBytes}
	}
	return status, nil
}

func statusOf(state *store.State) reader.Status {
	status := reader.Status{Head: state.Head.Seq, Final: state.Head.Seq, Generation: state.Head.Generation}
	if state.Head.Seq > 0 {
		status.HeadTime = time.UnixMicro(state.Head.At)
	}
	return status
}

func (s *source) Channels(ctx context.Context) ([]string, error) {
	// With a slot it is each append that notifies.
	if state, err := s.log.Recent(ctx, 0); err == nil && state.Slot != nil {
		return []string{"pgfeed_table"}, nil
	}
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
		"and EXECUTE on its functions sequence_changes, prune_changes and snapshot; run `pgfeed grant ROLE`, after `pgfeed migrate` if the database was restored",
}

// explain gives a failure its remedy. In another format, a statement may miss a name before its guard is reached.
func (s *source) explain(ctx context.Context, err error) error {
	if pgcode.Is(err, pgcode.NoSuchTable, pgcode.NoSuchColumn, pgcode.NoSuchFunction) {
		if installed, refusal := schema.Of(migrations.Table).Check(ctx, s.pool); installed && refusal != nil {
			return pgread.Blocked("%s", refusal)
		}
	}
	return remedies.Explain(err)
}

// These abilities are found at run time, so a wrong signature would silently turn one off.
var _ interface {
	driver.Answerer
	driver.Examiner
	driver.Grouper
	driver.Maintainer
	driver.Resolver
	driver.Sealer
	driver.Sequencer
	driver.Settler
	driver.Streamer
	driver.Tabular
	driver.Watcher
} = (*source)(nil)
