package changelog

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// stepRows bounds one transaction of the sequencer or the pruner.
const stepRows = 2000

type failure struct {
	err error
	at  time.Time
}

// Each statement after the log's lock must see what its last holder did.
var steps = pgtx.NewKind("BEGIN ISOLATION LEVEL READ COMMITTED", time.Second, formatGuard)

// Sequence numbers what has been committed. Unless [source.Maintain] is running and succeeding, it also audits and prunes.
func (s *source) Sequence(ctx context.Context) (more bool, err error) {
	if err := s.pace.Wait(ctx); err != nil {
		return false, err
	}
	more, err = s.number(ctx)
	if err == nil && !more && !s.isMaintained() {
		more, err = s.audit(ctx, nil)
		more = err == nil && s.prune(ctx) || more
	}
	return more, remedies.Explain(err)
}

// number takes one step.
func (s *source) number(ctx context.Context) (more bool, err error) {
	halvings := s.halvings.Load()
	rows := max(1, stepRows>>halvings)
	// The transaction is sent at once, so that an instance that vanishes cannot leave the log's lock taken.
	err = steps.Send(ctx, s.pool, func(tx *pgx.Batch) { tx.Queue("SELECT pgfeed.sequence_changes($1)", rows).QueryRow(scanInto(&more)) })
	if timedOut := ctx.Err() != nil || pgcode.Is(err, pgcode.Cancelled); timedOut && rows > 1 {
		s.halvings.Store(halvings + 2)
	} else if err == nil && halvings > 0 {
		s.halvings.Store(halvings - 1)
	}

	if err != nil {
		s.numberingFailure.Store(&failure{err: err, at: time.Now()})
		return false, err
	}
	s.numberingFailure.Store(nil)
	return more, nil
}

func scanInto(targets ...any) func(pgx.Row) error {
	return func(row pgx.Row) error { return row.Scan(targets...) }
}

// recentFailure keeps all but the sequencer from trying again for a while.
func (s *source) recentFailure() error {
	const pause = 4 * time.Second
	if failure := s.numberingFailure.Load(); failure != nil && time.Since(failure.at) < pause {
		return failure.err
	}
	return nil
}

// catchUp numbers what waits, but does not wait out a long backlog. The log then says that it has one.
func (s *source) catchUp(ctx context.Context) (isLeft bool, err error) {
	return s.numberFor(ctx, 2*time.Second)
}

// numberFor numbers what was committed before the call, and reports whether its patience has run out first.
func (s *source) numberFor(ctx context.Context, patience time.Duration) (isLeft bool, err error) {
	// Under a flood there is always more. But the second round that is seen began after the call, and has ended once a third is.
	var rounds []string
	for began := time.Now(); len(rounds) < 3; {
		if time.Since(began) > patience {
			return true, nil
		}
		if more, err := s.number(ctx); err != nil || !more {
			return false, err
		}
		var round string
		err := steps.Send(ctx, s.pool, func(tx *pgx.Batch) {
			tx.Queue("SELECT coalesce(unfinished::text, '') FROM pgfeed.log_state").QueryRow(scanInto(&round))
		})
		if err != nil {
			return false, err
		}
		rounds = slices.Compact(append(rounds, round))
	}
	return false, nil
}

// SettledHead implements [driver.Settler].
func (s *source) SettledHead(ctx context.Context) (head int64, err error) {
	if err := s.recentFailure(); err != nil {
		return 0, remedies.Explain(err)
	}
	isLeft, err := s.numberFor(ctx, 10*time.Second)
	if isLeft {
		err = &reader.Error{
			Code: reader.CodeUnavailable, Retry: true, Message: "end_at: where now lies is not known while a large transaction is being numbered; try again",
		}
	}
	if err == nil {
		err = steps.Send(ctx, s.pool, func(tx *pgx.Batch) {
			tx.Queue("SELECT coalesce(open_tx - 1, head) FROM pgfeed.log_state").QueryRow(scanInto(&head))
		})
	}
	return head, remedies.Explain(err)
}
