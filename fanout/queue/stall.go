package queue

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/watchdog"
)

// A stall travels with the heartbeat, and not in the queue's own row, since a
// lock on that row may be its very cause.

// stall is why a queue gets or gives no items.
type stall struct {
	Reason string `json:"reason"`
	// Filling says that the filler has stalled, so another instance may do better.
	Filling bool `json:"filling,omitempty"`
	// Lost says that it finds the position lost, and waits for a second opinion.
	Lost bool `json:"lost,omitempty"`
	// by is the instance that has reported it.
	by string
}

// stallReport is the form in pgfeed.instances.
type stallReport struct {
	stall
	Queues []int64 `json:"queues"`
}

// work is one thing that is done to a queue, other than filling it.
type work struct {
	queue int64
	// failing completes a reason, as in "items cannot be leased".
	failing string
}

const (
	cannotClaim   = "no server can take the queue over"
	cannotLease   = "items cannot be leased"
	cannotAck     = "items cannot be acked"
	cannotChange  = "leases cannot be changed"
	cannotRegroup = "items cannot be given their groups"
)

// failures has the work on each queue that has failed since it last succeeded.
type failures struct {
	mu     sync.Mutex
	byWork map[work]failure
}

type failure struct {
	first, last time.Time
	err         error
}

// forgetAfter ends the stall of work that nobody tries any more. It outlasts a client's back-off.
const forgetAfter = 20 * time.Second

// note takes the outcome of one attempt.
func (f *failures) note(done work, err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		delete(f.byWork, done)
		return
	}
	seen, known := f.byWork[done]
	if !known {
		seen.first = time.Now()
	}
	seen.last, seen.err = time.Now(), err
	f.byWork[done] = seen
}

// addStalls adds the queues whose work has kept failing.
func (f *failures) addStalls(queues map[stall][]int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.byWork, func(_ work, seen failure) bool { return time.Since(seen.last) > forgetAfter })
	for done, seen := range f.byWork {
		if seen.last.Sub(seen.first) >= watchdog.Grace {
			found := stall{Reason: done.failing + ": " + cause(seen.err)}
			queues[found] = append(queues[found], done.queue)
		}
	}
}

func reportsOf(queues map[stall][]int64) []stallReport {
	reports := make([]stallReport, 0, len(queues))
	for found, ids := range queues {
		reports = append(reports, stallReport{stall: found, Queues: ids})
	}
	return reports
}
