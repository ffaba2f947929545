package hub

import (
	"testing"
	"time"
)

func TestReplaysAreHeldBackOnlyWhileLiveSubscribersAreLate(t *testing.T) {
	var p pacer
	now := time.Now()
	after := func(delay time.Duration) float64 {
		for range 25 {
			now = now.Add(20 * time.Millisecond)
			p.observe(delay, now)
		}
		return p.restraintAt(now)
	}
	if usual, late, idle := after(time.Millisecond), after(10*time.Millisecond), p.restraintAt(now.Add(time.Minute)); usual != 0 || late != 1 || idle != 0 {
		t.Errorf("the restraint is %v as usual, %v when late, and %v when idle", usual, late, idle)
	}
	if recovered := after(time.Millisecond); recovered != 0 {
		t.Errorf("the restraint stays at %v", recovered)
	}
}
