package hub

import (
	"sync"
	"time"
)

// pacer holds replays back by as much as live subscribers need. It goes by the time from noticing a commit to having sent it.
type pacer struct {
	mu sync.Mutex
	// best follows the shortest delays, and creeps up so that it forgets them.
	best time.Duration
	// restraint runs from 0 for none to 1 for the most.
	restraint  float64
	observedAt time.Time
}

// observe takes the delay of one commit. The restraint settles where about half of them are late.
func (p *pacer) observe(delay time.Duration, now time.Time) {
	const slack, step = 500 * time.Microsecond, 0.05
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.best += p.best / 64; p.best == 0 || delay < p.best {
		p.best = delay
	}
	if p.observedAt = now; delay > 2*p.best+slack {
		p.restraint = min(p.restraint+step, 1)
	} else {
		p.restraint = max(p.restraint-step, 0)
	}
}

// restraintAt is 0 once no live subscriber has had anything for a while.
func (p *pacer) restraintAt(now time.Time) float64 {
	const memory = 2 * time.Second
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.observedAt) > memory {
		return 0
	}
	return p.restraint
}
