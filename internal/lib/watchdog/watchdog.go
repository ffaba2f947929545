// Package watchdog tells when work that is repeated until it succeeds has
// stopped getting anywhere, whether its attempts fail or never return.
package watchdog

import (
	"errors"
	"sync"
	"time"
)

// Grace is how long work may go without success before that is a stall. It
// leaves time to notice and to report one within 15 s.
const Grace = 5 * time.Second

// ErrNoAnswer is the cause of a stall whose first attempt has not returned.
var ErrNoAnswer = errors.New("no answer has come")

// Watchdog watches one kind of work. The zero value has seen no trouble, and
// it is safe for concurrent use.
type Watchdog struct {
	mu sync.Mutex
	// since is when the first attempt after the last success began, or zero.
	since   time.Time
	failure error
}

// Begin notes the start of an attempt.
func (w *Watchdog) Begin() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.since.IsZero() {
		w.since = time.Now()
	}
}

// End notes the outcome of an attempt.
func (w *Watchdog) End(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failure = err
	if err == nil {
		w.since = time.Time{}
	} else if w.since.IsZero() {
		w.since = time.Now()
	}
}

// HasFailed reports whether the last attempt to end was a failure.
func (w *Watchdog) HasFailed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failure != nil
}

// Stall returns the last failure if nothing has succeeded for the given time, and else nil.
func (w *Watchdog) Stall(after time.Duration) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.since.IsZero() || time.Since(w.since) < after:
		return nil
	case w.failure == nil:
		return ErrNoAnswer
	}
	return w.failure
}
