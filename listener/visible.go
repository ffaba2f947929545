package listener

import (
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

const (
	maxPendingCommits = 4096
	// A commit is usually visible at once. One that waits for a standby may take any time.
	firstRecheck, longestRecheck = 200 * time.Microsecond, 20 * time.Millisecond
)

// wakeWhenVisible wakes the followers once each commit can be read. The WAL has
// a commit before other sessions see it, so a read at once could find nothing.
func (l *Listener) wakeWhenVisible(ctx context.Context, commits <-chan uint32) {
	var (
		pending []uint32
		recheck <-chan time.Time
		pause   time.Duration
		// Under a flood of commits, one question serves many.
		pace = rate.NewLimiter(rate.Every(5*time.Millisecond), 3)
	)
	for {
		select {
		case <-ctx.Done():
			return
		case xid := <-commits:
			pending, pause = append(pending, xid), firstRecheck
		case <-recheck:
			pause = min(2*pause, longestRecheck)
		}
		if pace.Wait(ctx) != nil {
			return
		}
		for range len(commits) {
			pending = append(pending, <-commits)
		}

		// If the question fails, the followers' own retries take over.
		before := len(pending)
		if isVisible, err := l.snapshot(ctx); err == nil {
			pending = slices.DeleteFunc(pending, isVisible)
		} else {
			pending = nil
		}
		if len(pending) < before {
			l.wake()
		}
		pending, recheck = pending[max(0, len(pending)-maxPendingCommits):], nil
		if len(pending) > 0 {
			recheck = time.After(pause)
		}
	}
}

func (l *Listener) snapshot(ctx context.Context) (isVisible func(xid uint32) bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var (
		next    int64
		running []int64
	)
	err = l.pool.QueryRow(ctx, `
		SELECT pg_snapshot_xmax(s)::text::bigint, ARRAY(SELECT pg_snapshot_xip(s)::text::bigint) FROM pg_current_snapshot() s`).
		Scan(&next, &running)
	// The WAL has only the low half of an id, which wraps around.
	return func(xid uint32) bool {
		return int32(xid-uint32(next)) < 0 && !slices.ContainsFunc(running, func(full int64) bool { return uint32(full) == xid })
	}, err
}
