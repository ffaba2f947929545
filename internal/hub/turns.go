package hub

import (
	"context"
	"slices"
	"sync"
)

// turns is a semaphore that serves visitors in rotation, and each visitor's
// reads in order. So one with a thousand replays delays another by one read.
// Of several turns, the last is kept for urgent reads, so that slow ones never keep a client from subscribing.
type turns struct {
	mu         sync.Mutex
	free, kept int
	// rotation has the visitors that wait, the next to be served first.
	rotation []string
	waiting  map[string][]waiter
}

type waiter struct {
	granted chan struct{}
	urgent  bool
}

func newTurns(free int) *turns {
	return &turns{free: free, kept: min(max(free-1, 0), 1), waiting: map[string][]waiter{}}
}

// take waits for a turn. An urgent read goes before its visitor's others, but
// after the urgent ones, which a steady flow of new clients would otherwise starve.
func (t *turns) take(ctx context.Context, visitor string, urgent bool) error {
	w := waiter{make(chan struct{}), urgent}
	t.mu.Lock()
	line := t.waiting[visitor]
	if len(line) == 0 {
		t.rotation = append(t.rotation, visitor)
	}
	at := len(line)
	for urgent && at > 0 && !line[at-1].urgent {
		at--
	}
	t.waiting[visitor] = slices.Insert(line, at, w)
	t.grant()
	t.mu.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	line = t.waiting[visitor]
	switch i := slices.Index(line, w); {
	case i < 0:
		// The turn came just as the wait ended, and goes to the next.
		t.free++
		t.grant()
	case len(line) == 1:
		delete(t.waiting, visitor)
		t.rotation = slices.DeleteFunc(t.rotation, func(other string) bool { return other == visitor })
	default:
		t.waiting[visitor] = slices.Delete(line, i, i+1)
	}
	return ctx.Err()
}

func (t *turns) contended() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.rotation) > 0
}

func (t *turns) give() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.free++
	t.grant()
}

func (t *turns) grant() {
	for ; t.free > 0; t.free-- {
		next := slices.IndexFunc(t.rotation, func(visitor string) bool { return t.free > t.kept || t.waiting[visitor][0].urgent })
		if next < 0 {
			return
		}
		visitor := t.rotation[next]
		line := t.waiting[visitor]
		close(line[0].granted)
		t.rotation, t.waiting[visitor] = slices.Delete(t.rotation, next, next+1), line[1:]
		if len(line) > 1 {
			t.rotation = append(t.rotation, visitor)
		} else {
			delete(t.waiting, visitor)
		}
	}
}
