package changelog

import (
	"cmp"
	"context"
	"sync"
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
	// quiet has a [quietAudit] under each table's name, and under "" for all.
	quiet sync.Map
	// auditTime has the microseconds that the audits for resuming clients may take: a twentieth of the time.
	auditTime *rate.Limiter
	// maintainedAt is when the audit in the background last succeeded, in Unix nanoseconds.
	maintainedAt atomic.Int64
}

// quietAudit is the time of the last one that found nothing.
type quietAudit struct{ began, ended time.Time }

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
	began := time.Now()
	_, err = a.audited.Do(ctx, store.Call{Action: "audit", Result: &result, Arguments: struct {
		*auditResult
		Names []string `json:"names,omitzero"`
	}{a.last.Load(), names}})
	if err == nil && result.Snapshot != "" {
		a.last.Store(&result)
	}
	if err == nil && !result.HasNews {
		for _, name := range orAll(names) {
			a.quiet.Store(name, quietAudit{began, time.Now()})
		}
	}
	return err == nil && result.HasNews, err
}

func orAll(names []string) []string {
	if names == nil {
		return []string{""}
	}
	return names
}

// auditedSince reports whether some tables have had an audit since a time, and when the last of those ended.
func (a *auditor) auditedSince(since time.Time, names []string) (ended time.Time, has bool) {
	for _, name := range orAll(names) {
		last, isKnown := a.quiet.Load(name)
		if !isKnown || !last.(quietAudit).began.After(since) {
			return ended, false
		}
		ended = later(ended, last.(quietAudit).ended)
	}
	return ended, true
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// startPatience is how long a start waits for what has been committed to be numbered.
const startPatience = 2 * time.Second

// catchUp lets the log cover what a client had committed when it asked, and what it had done to some tables, or to all for nil.
// With mayWait it leaves those to the audit in the background if audits have cost too much.
func (s *source) catchUp(ctx context.Context, asked time.Time, names []string, mayWait bool) (isLeft bool, err error) {
	ended, isAudited := s.auditedSince(asked, names)
	if !isAudited && s.lastFailure(failurePause) == nil && (!mayWait || s.auditTime.Tokens() > 0) {
		began := time.Now()
		_, err = s.audit(ctx, names)
		ended = time.Now()
		s.auditTime.ReserveN(ended, min(int(ended.Sub(began).Microseconds()), s.auditTime.Burst()))
	}
	isLeft, unsettled := s.settle(ctx, later(asked, ended), startPatience)
	return isLeft, cmp.Or(unsettled, err)
}
