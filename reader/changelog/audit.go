package changelog

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// auditor has Postgres look in its catalog for losses and changes of schema.
type auditor struct {
	audited *store.Log
	// last is what the last audit of all tables that found nothing has seen.
	last atomic.Pointer[auditResult]
	// auditTime has the microseconds that the audits for resuming clients may take: a twentieth of the time.
	auditTime *rate.Limiter
	// maintainedAt is when the audit in the background last succeeded, in Unix nanoseconds.
	maintainedAt atomic.Int64
}

// auditResult is that of pgfeed.audit_tables.
type auditResult struct {
	HasNews  bool   `json:"has_news,omitempty"`
	Snapshot string `json:"snapshot,omitempty"`
	Digest   string `json:"digest,omitempty"`
}

func newAuditor(log *store.Log) *auditor {
	a := &auditor{audited: log, auditTime: rate.NewLimiter(50_000, 100_000)}
	a.last.Store(&auditResult{})
	return a
}

// audit looks at some tables, or at all for nil. More says that it has put something into the inbox, or has left work.
func (a *auditor) audit(ctx context.Context, names []string) (more bool, err error) {
	var result auditResult
	_, err = a.audited.Do(ctx, store.Call{Action: "audit", Result: &result, Arguments: struct {
		*auditResult
		Names []string `json:"names,omitzero"`
	}{a.last.Load(), names}})
	if err == nil && result.Snapshot != "" {
		a.last.Store(&result)
	}
	return err == nil && result.HasNews, err
}

// startPatience is how long a start waits for what has been committed to be numbered.
const startPatience = 2 * time.Second

// catchUp lets the log cover what a client has just committed, and what it has done to some tables, or to all for nil.
// With mayWait it leaves those to the audit in the background if audits have cost too much.
func (s *source) catchUp(ctx context.Context, names []string, mayWait bool) (isLeft bool, err error) {
	if s.lastFailure(failurePause) == nil && (!mayWait || s.auditTime.Tokens() > 0) {
		began := time.Now()
		_, err = s.audit(ctx, names)
		s.auditTime.ReserveN(time.Now(), min(int(time.Since(began).Microseconds()), s.auditTime.Burst()))
	}
	isLeft, unsettled := s.settle(ctx, startPatience)
	return isLeft, cmp.Or(unsettled, err)
}
