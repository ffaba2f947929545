package hub

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// sweepsPerHeartbeat is how finely a silence is measured.
	sweepsPerHeartbeat = 16
	// quietHeartbeats is how many times longer a subscriber with progress=quiet may be silent.
	quietHeartbeats = 5
)

// heartbeat measures one subscriber's silence in sweeps, so that a delivery needs neither a timer nor the clock.
type heartbeat struct {
	// limit is the silence after which it is due, and spokeIn the sweep before its last message.
	limit   int64
	spokeIn atomic.Int64
	due     atomic.Bool
}

// registry has the open subscriptions, and sweeps them for heartbeats while there are any.
type registry struct {
	interval time.Duration
	sweeps   atomic.Int64

	mu  sync.Mutex
	all map[*Subscription]struct{}
	// timer is nil while no sweep is planned or under way.
	timer *time.Timer
}

func (r *registry) add(s *Subscription) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.heartbeat.spokeIn.Store(r.sweeps.Load())
	r.all[s] = struct{}{}
	if r.timer == nil {
		r.timer = time.AfterFunc(r.interval, r.sweep)
	}
}

func (r *registry) remove(s *Subscription) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.all, s)
	if len(r.all) == 0 && r.timer.Stop() {
		r.timer = nil
	}
}

func (r *registry) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.all)
}

func (r *registry) list() []*Subscription {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.all))
}

func (r *registry) sweep() {
	var silent []*Subscription
	r.mu.Lock()
	sweep := r.sweeps.Add(1)
	for s := range r.all {
		if h := &s.heartbeat; sweep-h.spokeIn.Load() > h.limit && !h.due.Load() {
			h.due.Store(true)
			silent = append(silent, s)
		}
	}
	r.mu.Unlock()
	wakeAll(silent)

	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.all) > 0 {
		r.timer.Reset(r.interval)
	} else {
		r.timer = nil
	}
}
