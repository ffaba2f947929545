package changelog

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/internal/lib/pause"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/wal"
)

type failure struct {
	err error
	at  time.Time
}

// sequencer drives the capture for the hub and for all who wait for it, so that they share its steps.
type sequencer struct {
	capture  *wal.Capture
	stepping *semaphore.Weighted
	// pace lets the commits of busy writers share a step. A lone commit does not wait.
	pace *rate.Limiter
	// lastTransactions counts those of the last step.
	lastTransactions atomic.Int64

	mu sync.Mutex
	// All that had committed by settledAt is in the log. While that is before owedAt, no stream is live, and that has been so since behindAt.
	settledAt, owedAt, behindAt time.Time
	// failure has no error unless the last step has failed.
	failure failure
}

func newSequencer(capture *wal.Capture) *sequencer {
	return &sequencer{capture: capture, stepping: semaphore.NewWeighted(1), pace: rate.NewLimiter(rate.Every(7*time.Millisecond), 4)}
}

// Sequence takes a step. Unless [source.Maintain] is running and succeeding, it also audits.
func (s *source) Sequence(ctx context.Context) (more bool, err error) {
	if err := s.keepPace(ctx); err != nil {
		return false, err
	}
	if err := s.stepping.Acquire(ctx, 1); err != nil {
		return false, err
	}
	progress, err := s.step(ctx, s.isBehind())
	s.stepping.Release(1)
	more = err == nil && (progress.SettledAt.IsZero() || progress.IsCommitting || s.isBehind() && !s.log.Known().IsStandby)
	if err == nil && !more && !s.isMaintained() {
		more, err = s.audit(ctx, nil)
	}
	return more, s.explain(ctx, err)
}

func (q *sequencer) keepPace(ctx context.Context) error {
	if q.isBehind() {
		return nil
	}
	// Under a flood of commits, steps would take the writers' time.
	const flood, pausePerTransaction, longestPause = 32, 250 * time.Microsecond, 50 * time.Millisecond
	if count := q.lastTransactions.Swap(0); count >= flood {
		// The step that follows meets whatever has made this fail.
		_ = q.capture.Pause(ctx, min(time.Duration(count)*pausePerTransaction, longestPause))
	}
	return q.pace.Wait(ctx)
}

// step needs the caller to hold stepping.
func (q *sequencer) step(ctx context.Context, settles bool) (store.Progress, error) {
	progress, err := q.capture.Step(ctx, settles)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failure = failure{err, time.Now()}
	q.lastTransactions.Store(int64(progress.Transactions))
	if progress.IsBehind {
		// A round that takes several steps is followed by another, for what has committed meanwhile.
		q.owe(time.Now())
	}
	if progress.SettledAt.After(q.settledAt) {
		q.settledAt = progress.SettledAt
	}
	return progress, err
}

// owe needs the caller to hold mu.
func (q *sequencer) owe(at time.Time) {
	if !q.settledAt.Before(q.owedAt) {
		q.behindAt = time.Now()
	}
	if at.After(q.owedAt) {
		q.owedAt = at
	}
}

func (q *sequencer) isBehind() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.settledAt.Before(q.owedAt)
}

// lastFailure returns the last step's error, if that step is at most so old.
func (q *sequencer) lastFailure(age time.Duration) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Since(q.failure.at) > age {
		return nil
	}
	return q.failure.err
}

// failurePause keeps all but the hub from trying again for a while.
const failurePause = 4 * time.Second

// settle numbers what was committed by some time, and reports whether its patience has run out first.
// That counts from when the backlog began, so that a long one holds up only the first who ask. No stream is then live until it is done.
func (q *sequencer) settle(ctx context.Context, asked time.Time, patience time.Duration) (isLeft bool, err error) {
	called := time.Now()
	for {
		q.mu.Lock()
		isSettled, since := q.settledAt.After(asked), called
		if q.settledAt.Before(q.owedAt) && q.behindAt.Before(called) {
			since = q.behindAt
		}
		q.mu.Unlock()
		if isSettled {
			return false, nil
		}
		if err = q.lastFailure(failurePause); err == nil && time.Since(since) < patience {
			err = q.stepUnlessSettled(ctx, asked, since.Add(patience))
		}
		if err != nil || time.Since(since) >= patience {
			break
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.owe(asked)
	return !q.settledAt.After(asked), err
}

func (q *sequencer) stepUnlessSettled(ctx context.Context, asked, deadline time.Time) error {
	waiting, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if q.stepping.Acquire(waiting, 1) != nil {
		return ctx.Err()
	}
	defer q.stepping.Release(1)
	q.mu.Lock()
	isSettled := q.settledAt.After(asked)
	q.mu.Unlock()
	if err := q.lastFailure(failurePause); isSettled || err != nil {
		return err
	}
	began := time.Now()
	progress, err := q.step(ctx, true)
	// Only on a standby does a step end short of its own beginning with nothing to do about it.
	if !progress.SettledAt.IsZero() && progress.SettledAt.Before(asked) && began.After(asked) {
		pause.For(waiting, 5*time.Millisecond)
	}
	return err
}

// SettledHead implements [driver.Settler].
func (s *source) SettledHead(ctx context.Context) (int64, error) {
	isLeft, err := s.settle(ctx, time.Now(), 10*time.Second)
	switch {
	case err != nil:
		return 0, remedies.Explain(err)
	case isLeft:
		return 0, &reader.Error{
			Code: reader.CodeUnavailable, Retry: true, Message: "end_at: where now lies is not known while a large transaction is being numbered; try again",
		}
	}
	head := s.log.Known().Head
	if head.OpenTx != 0 {
		return head.OpenTx - 1, nil
	}
	return head.Seq, nil
}
