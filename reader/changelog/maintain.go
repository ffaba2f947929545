package changelog

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
)

const (
	// The pause between two audits in the background grows with their cost, within these bounds.
	minAuditPause, maxAuditPause = 500 * time.Millisecond, 3 * time.Second
	pausePerAuditTime            = 50
)

// newAuditTime returns the microseconds that the audits for resuming clients may take: a twentieth of the time.
func newAuditTime() *rate.Limiter { return rate.NewLimiter(50_000, 100_000) }

// Maintain audits and prunes beside the sequencer, so that no commit waits for that.
func (s *source) Maintain(ctx context.Context) {
	defer s.maintainedAt.Store(0)
	for {
		began := time.Now()
		more, err := s.audit(ctx, nil)
		pause := min(max(minAuditPause, pausePerAuditTime*time.Since(began)), maxAuditPause)
		// A failure is left for the sequencer to meet, where it shows as a stall.
		if err == nil {
			s.maintainedAt.Store(time.Now().UnixNano())
			more = s.prune(ctx) || more
		}
		if more {
			pause = minAuditPause / 10
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (s *source) isMaintained() bool {
	return time.Since(time.Unix(0, s.maintainedAt.Load())) < maxAuditPause+2*time.Second
}

// audit looks for losses and changes of schema in some tables, or in all for nil. More says that it has left work.
func (s *source) audit(ctx context.Context, names []string) (more bool, err error) {
	err = steps.Send(ctx, s.pool, func(tx *pgx.Batch) {
		tx.Queue("SELECT pgfeed.sequence_changes(audit => $1)", names).QueryRow(scanInto(&more))
	})
	return err == nil && more, err
}

// auditAndCatchUp also puts what the audit has found into the log.
func (s *source) auditAndCatchUp(ctx context.Context, names []string) error {
	began := time.Now()
	more, err := s.audit(ctx, names)
	s.auditTime.ReserveN(time.Now(), min(int(time.Since(began).Microseconds()), s.auditTime.Burst()))
	if !more {
		return err
	}
	_, err = s.catchUp(ctx)
	return err
}

// prune deletes for a moment, if that is due. It reports its own failure, which stops no delivery.
func (s *source) prune(ctx context.Context) (more bool) {
	const moment = 250 * time.Millisecond
	began := time.Now()
	if began.UnixNano() < s.pruneAt.Load() {
		return false
	}
	for more = true; more && time.Since(began) < moment; {
		var deleted int
		err := steps.Send(ctx, s.pool, func(tx *pgx.Batch) {
			tx.Queue("SELECT pgfeed.prune_changes($1, make_interval(secs => $2))", stepRows, s.options.Retain.Seconds()).QueryRow(scanInto(&deleted))
		})
		if err != nil && ctx.Err() == nil && !pgcode.Is(err, pgcode.ReadOnlyTransaction) {
			s.options.Logger.Warn("the change log cannot be pruned, and grows", "error", err)
		}
		more = err == nil && deleted == stepRows
	}
	if !more {
		s.pruneAt.Store(time.Now().Add(min(s.options.Retain/10, time.Minute)).UnixNano())
	}
	return more
}
