package changelog

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgfeed/pgfeed/internal/pgcode"
)

// stepRows bounds one transaction of the sequencer or the pruner.
const stepRows = 2000

// Sequence numbers what has been committed, and now and then prunes the log.
func (s *source) Sequence(ctx context.Context) (more bool, err error) {
	if err := s.pace.Wait(ctx); err != nil {
		return false, err
	}
	more, err = s.number(ctx)
	if err != nil || time.Now().UnixNano() < s.pruneAt.Load() {
		return more, explain(err)
	}
	moreToPrune, err := step(ctx, s.pool, "SELECT pgfeed.prune_changes($1, make_interval(secs => $2))", stepRows, s.options.Retain.Seconds())
	if err == nil && !moreToPrune {
		s.pruneAt.Store(time.Now().Add(min(s.options.Retain/10, time.Minute)).UnixNano())
	}
	return more || moreToPrune, explain(err)
}

func (s *source) number(ctx context.Context) (more bool, err error) {
	halvings := s.halvings.Load()
	rows := max(1, stepRows>>halvings)
	more, err = step(ctx, s.pool, "SELECT pgfeed.sequence_changes($1)", rows)
	if timedOut := ctx.Err() != nil || pgcode.Is(err, pgcode.Cancelled); timedOut && rows > 1 {
		s.halvings.Store(halvings + 2)
	} else if err == nil && halvings > 0 {
		s.halvings.Store(halvings - 1)
	}
	return more, err
}

// step sends its whole transaction at once, so that an instance that vanishes
// cannot leave the log's lock taken.
func step(ctx context.Context, pool *pgxpool.Pool, call string, most int, arguments ...any) (full bool, err error) {
	var (
		transaction pgx.Batch
		rows        int
	)
	// Each statement after the lock must see what its last holder did.
	transaction.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	transaction.Queue(call, append([]any{most}, arguments...)...).QueryRow(func(row pgx.Row) error { return row.Scan(&rows) })
	transaction.Queue("COMMIT")
	err = pool.SendBatch(ctx, &transaction).Close()
	return rows == most, err
}

var (
	logBytesMetric   = prometheus.NewDesc("pgfeed_log_bytes", "Disk space that the change log and its inbox take.", nil, nil)
	logChangesMetric = prometheus.NewDesc("pgfeed_log_changes", "Changes that the log retains.", nil, nil)
)

func (s *source) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- logBytesMetric
	descriptions <- logChangesMetric
}

func (s *source) Collect(collected chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	var bytes, changes int64
	err := s.pool.QueryRow(ctx, `
		SELECT pg_total_relation_size('pgfeed.changes') + pg_total_relation_size('pgfeed.inbox'), head - floor FROM pgfeed.log_state`).
		Scan(&bytes, &changes)
	// A database that does not answer has a metric of its own.
	if err == nil {
		collected <- prometheus.MustNewConstMetric(logBytesMetric, prometheus.GaugeValue, float64(bytes))
		collected <- prometheus.MustNewConstMetric(logChangesMetric, prometheus.GaugeValue, float64(changes))
	}
}
