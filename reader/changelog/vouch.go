package changelog

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// DDL can change what a subquery gives, and the audit puts that into the log only later. So before a stream
// with a guard gets anything, the server vouches that the catalog knows of all earlier DDL on the tables that guards watch.
type voucher struct {
	vouching *semaphore.Weighted
	vouched  atomic.Pointer[vouched]
}

// vouched never changes.
type vouched struct {
	// tables are all that a guard has watched, and digest is that of their definitions.
	tables []string
	digest string
	// It holds for the entries of an epoch through a time in the log, and for rows that were read before began.
	epoch   string
	through int64
	began   time.Time
}

func newVoucher() *voucher {
	v := &voucher{vouching: semaphore.NewWeighted(1)}
	v.vouched.Store(&vouched{})
	return v
}

func (v *vouched) has(tables []string) bool {
	return !slices.ContainsFunc(tables, func(name string) bool { return !slices.Contains(v.tables, name) })
}

func (v *vouched) reaches(state *store.State) bool {
	return v.epoch == state.Epoch && v.through >= state.Head.At
}

// vouch covers a state's entries and the rows that were read before since, for some more tables. It reports false if it cannot yet.
func (s *source) vouch(ctx context.Context, state *store.State, since time.Time, tables []string) (bool, error) {
	holds := func(v *vouched) bool {
		return v.has(tables) && (v.tables == nil || v.reaches(state) && v.began.After(since))
	}
	if holds(s.vouched.Load()) {
		return true, nil
	}
	if err := s.vouching.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer s.vouching.Release(1)
	last := s.vouched.Load()
	if holds(last) {
		return true, nil
	}
	known := s.log.Known()
	next := &vouched{tables: filter.Sorted(slices.Concat(last.tables, tables)), epoch: known.Epoch, through: known.Head.At, began: time.Now()}
	var found struct {
		Digest    string `json:"digest"`
		IsAudited bool   `json:"is_audited"`
	}
	if _, err := s.log.Do(ctx, store.Call{Action: "audit_state", Arguments: next.tables, Result: &found}); err != nil {
		return false, err
	}
	if next.digest = found.Digest; next.digest != last.digest || next.epoch != last.epoch {
		if isDone, err := s.auditAndSettle(ctx, next.tables, found.IsAudited); !isDone {
			return false, err
		}
	}
	s.vouched.Store(next)
	return holds(next), nil
}

// auditAndSettle reports whether the log has come to say all that has been done to some tables. A standby must wait for its primary.
func (s *source) auditAndSettle(ctx context.Context, tables []string, isAudited bool) (isDone bool, err error) {
	const attempts = 3
	for i := 0; !isAudited; i++ {
		if i == attempts || s.log.Known().IsStandby {
			return false, nil
		}
		more, err := s.audit(ctx, tables)
		if err != nil {
			return false, err
		}
		isAudited = !more
	}
	isLeft, err := s.settle(ctx, time.Now(), startPatience)
	if err != nil || isLeft {
		return false, err
	}
	// Another server may have taken the last step.
	_, err = s.log.Recent(ctx, 0)
	return err == nil, err
}
