// Package iotaindexer reads the database of the IOTA indexer: each checkpoint's
// transactions and their events, in global order.
//
// The indexer writes a checkpoint's rows in any order and the checkpoint last,
// so the newest row of checkpoints alone says how far the other tables are whole.
package iotaindexer

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// Options bound the size of one read. A zero takes the default.
type Options struct {
	// HistoryRows is the most transactions in one read: 1,000.
	HistoryRows int
}

type source struct {
	pool    *pgxpool.Pool
	options Options

	partitions  atomic.Pointer[partitions]
	framework   atomic.Pointer[framework]
	whole       wholeStretches
	undecodable prometheus.Counter
}

// New returns a source that needs only SELECT on the database.
func New(pool *pgxpool.Pool, options Options) reader.Source {
	options.HistoryRows = cmp.Or(options.HistoryRows, 1000)
	return &source{pool: pool, options: options, undecodable: newUndecodableCounter()}
}

func (s *source) Kind() string { return "iota" }

func (s *source) CommitTable() string { return "checkpoints" }

func (s *source) Status(ctx context.Context) (reader.Status, error) {
	probe := s.newStream()
	status, err := inSnapshot(ctx, s.pool, func(db *pgtx.Tx) (reader.Status, error) {
		v, err := probe.Look(ctx, db, nil)
		if err != nil {
			return reader.Status{}, err
		}
		status := v.status()
		status.Oldest, err = v.oldestCheckpoint(ctx, db)
		return status, err
	})
	return status, remedies.Explain(err)
}

// Channels names both, since pgfeed's trigger is silent while the indexer has its own.
func (s *source) Channels(ctx context.Context) ([]string, error) {
	return pgread.Channels(ctx, s.pool, s.CommitTable(), []string{"checkpoint_committed_trigger", "pgfeed_notify"},
		"checkpoints has no enabled trigger that notifies; run `pgfeed migrate --source iota`", "checkpoint_committed", "pgfeed_iota")
}

func (s *source) Open(query driver.Query) (driver.Reader, error) {
	opened := s.newStream()
	opened.matcher, opened.start = newMatcher(query.Filter), query.Start
	return opened, cmp.Or(checkWhere(query.Filter), opened.Resume(query.Start))
}

func (*source) AppendIdentity(text []byte, message *driver.Event) []byte {
	t := transactionOf(message.Value)
	text = fmt.Appendf(text, "checkpoint=%d\ntx_seq=%d\n", t.Checkpoint, t.Seq)
	if e, isEvent := message.Value.(*Event); isEvent {
		text = fmt.Appendf(text, "event_seq=%d\n", e.Seq)
	}
	return fmt.Appendf(text, "digest=%q\n", t.Digest)
}

func (s *source) Tail(bool) driver.Tail {
	tail := s.newStream()
	tail.isTail = true
	return tail
}

var remedies = pgread.ChainRemedies("an IOTA indexer's database")

// Only a plan that knows its arguments can leave partitions out.
var reads = pgread.PlannedEachTime()

func inSnapshot[T any](ctx context.Context, pool *pgxpool.Pool, read func(*pgtx.Tx) (T, error)) (T, error) {
	return pgread.SnapshotOf(ctx, reads, pool, read)
}

func (s *source) Traits() reader.Traits {
	return reader.Traits{Public: true, Steady: true, Tables: append([]string{
		"checkpoints", "chain_identifier", "watermarks", "transactions", "events",
		"tx_calls_pkg", "tx_calls_mod", "tx_kinds", "tx_digests", "tx_global_order",
	}, tablesByNumber...)}
}

// MoreTables serve some filters and fields, and the streams run without them.
func (s *source) MoreTables(context.Context) ([]string, error) {
	return []string{"packages", "tx_input_objects", "tx_changed_objects", removedTable}, nil
}

// These abilities are found at run time, so a wrong signature would silently turn one off.
var (
	_ driver.Dependent = (*source)(nil)
	_ driver.Examiner  = (*source)(nil)
	_ interface {
		pgread.Finisher
		pgread.Backward[view]
		driver.Reverser
	} = (*stream)(nil)
)
