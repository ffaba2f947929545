// Package turns is a semaphore that is fair to visitors, and whose waiters need no goroutine.
package turns

import (
	"context"
	"slices"
	"sync"
)

// Turns serves visitors in rotation, and each visitor's tickets in order. So one with a thousand delays another by one run.
type Turns struct {
	run int

	mu sync.Mutex
	// Of the free turns, ordinary tickets may take no more than freeForOrdinary.
	free, freeForOrdinary int
	// rotation has the lines that wait, the next to be served first.
	rotation []*line
	lines    map[string]*line
	// urgent counts the urgent tickets that wait.
	urgent int
}

type line struct {
	visitor          string
	urgent, ordinary []*Ticket
	served           int
}

func (l *line) of(isUrgent bool) *[]*Ticket {
	if isUrgent {
		return &l.urgent
	}
	return &l.ordinary
}

// Ticket is a place in a visitor's line.
type Ticket struct {
	begin    func(give func())
	isUrgent bool
	// line is nil once it has had its turn, or has been withdrawn.
	line *line
}

// New returns some turns, of which ordinary tickets leave a few to urgent ones. Run is how many in a row a visitor may have.
func New(all, kept, run int) *Turns {
	return &Turns{run: run, free: all, freeForOrdinary: all - kept, lines: map[string]*line{}}
}

// Ask calls begin once the turn has come, which may be at once. It must not block, and give ends the turn.
// An urgent ticket goes before its visitor's others, but after the urgent ones, which a steady flow would otherwise starve.
func (t *Turns) Ask(visitor string, isUrgent bool, begin func(give func())) *Ticket {
	t.mu.Lock()
	l := t.lines[visitor]
	if l == nil {
		l = &line{visitor: visitor}
		t.lines[visitor], t.rotation = l, append(t.rotation, l)
	}
	ticket := &Ticket{begin: begin, isUrgent: isUrgent, line: l}
	if *l.of(isUrgent) = append(*l.of(isUrgent), ticket); isUrgent {
		t.urgent++
	}
	t.unlockAndGrant()
	return ticket
}

// Withdraw reports false if it is too late, since the ticket has had its turn or has been withdrawn.
func (t *Turns) Withdraw(ticket *Ticket) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := ticket.line
	if l == nil {
		return false
	}
	if t.remove(ticket); t.lines[l.visitor] == nil {
		t.rotation = without(t.rotation, l)
	}
	return true
}

// Take waits for an urgent turn, which give ends.
func (t *Turns) Take(ctx context.Context, visitor string) (give func(), err error) {
	granted := make(chan func(), 1)
	ticket := t.Ask(visitor, true, func(give func()) { granted <- give })
	select {
	case give = <-granted:
		return give, nil
	case <-ctx.Done():
	}
	if !t.Withdraw(ticket) {
		(<-granted)()
	}
	return nil, ctx.Err()
}

// IsContended reports whether anybody waits.
func (t *Turns) IsContended() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.rotation) > 0
}

// unlockAndGrant follows one new ticket or the end of one turn, so at most one ticket is due.
func (t *Turns) unlockAndGrant() {
	next := -1
	if t.free > 0 && (t.freeForOrdinary > 0 || t.urgent > 0) {
		next = slices.IndexFunc(t.rotation, func(l *line) bool { return t.freeForOrdinary > 0 || len(l.urgent) > 0 })
	}
	if next < 0 {
		t.mu.Unlock()
		return
	}
	l := t.rotation[next]
	ticket := (*l.of(len(l.urgent) > 0))[0]
	t.addFree(ticket, -1)
	t.remove(ticket)
	if l.served++; t.lines[l.visitor] == nil {
		t.rotation = without(t.rotation, l)
	} else if l.served%t.run == 0 {
		t.rotation = append(without(t.rotation, l), l)
	}
	t.mu.Unlock()
	ticket.begin(func() {
		t.mu.Lock()
		t.addFree(ticket, 1)
		t.unlockAndGrant()
	})
}

func (t *Turns) addFree(ticket *Ticket, count int) {
	if t.free += count; !ticket.isUrgent {
		t.freeForOrdinary += count
	}
}

func (t *Turns) remove(ticket *Ticket) {
	l := ticket.line
	if *l.of(ticket.isUrgent), ticket.line = without(*l.of(ticket.isUrgent), ticket), nil; ticket.isUrgent {
		t.urgent--
	}
	if len(l.urgent)+len(l.ordinary) == 0 {
		delete(t.lines, l.visitor)
	}
}

// without costs as much as the element is far from the front, which is where most leave.
func without[T any](list []*T, element *T) []*T {
	copy(list[1:], list[:slices.Index(list, element)])
	list[0] = nil
	return list[1:]
}
