package forward

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/pgfeed/pgfeed/api/client"
)

const fakeLease = 30 * time.Second

// fakeQueue is a queue as docs/queues.md describes it. It is served over pipes, so that it runs on synctest's clock.
type fakeQueue struct {
	t        *testing.T
	settings client.QueueStatus

	mu            sync.Mutex
	items, parked []*fakeItem
	lastID        int64
	// requests counts what would cost Postgres a transaction.
	requests int
	changed  chan struct{}
}

type fakeItem struct {
	ID      int64   `json:"id"`
	EventID string  `json:"event_id"`
	Attempt int     `json:"attempt"`
	Group   *string `json:"group,omitempty"`

	isLeased bool
	due      time.Time
	reason   string
}

// add queues items, whose ids count from 1. The group is empty in a queue without groups.
func (q *fakeQueue) add(count int, group string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for range count {
		q.lastID++
		item := &fakeItem{ID: q.lastID, EventID: fmt.Sprint("evt_", q.lastID)}
		if group != "" {
			item.Group = &group
		}
		q.items = append(q.items, item)
	}
	q.announce()
}

func (q *fakeQueue) announce() {
	close(q.changed)
	q.changed = make(chan struct{})
}

type queueState struct {
	depth, requests int
	// attempts are those that the items still in the queue have used up.
	attempts int
	parked   []fakeItem
}

func (q *fakeQueue) state() queueState {
	q.mu.Lock()
	defer q.mu.Unlock()
	state := queueState{depth: len(q.items), requests: q.requests}
	for _, item := range q.items {
		if state.attempts += item.Attempt; item.isLeased {
			state.attempts--
		}
	}
	for _, item := range q.parked {
		state.parked = append(state.parked, *item)
	}
	return state
}

// lease offers the items that have waited before the others. It also returns how soon to look again.
func (q *fakeQueue) lease(most int, wait time.Duration) (batch []*fakeItem, _ time.Duration, changed <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var fresh []*fakeItem
	now, isTaken := time.Now(), map[string]bool{}
	for _, item := range q.items {
		if item.Group != nil {
			if isTaken[*item.Group] {
				continue
			}
			isTaken[*item.Group] = true
		}
		isWaiting := !item.isLeased && item.due.After(now)
		if isWaiting {
			wait = min(wait, item.due.Sub(now))
		}
		if q.settings.Exclusive && (item.isLeased || isWaiting) {
			break
		}
		switch {
		case item.isLeased || isWaiting:
		case !item.due.IsZero() && !q.settings.Exclusive:
			batch = append(batch, item)
		case len(fresh) < most:
			fresh = append(fresh, item)
		}
	}
	slices.SortStableFunc(batch, func(a, b *fakeItem) int { return a.due.Compare(b.due) })
	batch = append(batch, fresh...)
	batch = batch[:min(most, len(batch))]
	for _, item := range batch {
		item.isLeased = true
		item.Attempt++
	}
	return batch, wait, q.changed
}

func (q *fakeQueue) pull(ctx context.Context, most int, until time.Time) []*fakeItem {
	for ctx.Err() == nil && time.Now().Before(until) {
		batch, wait, changed := q.lease(most, time.Until(until))
		if len(batch) > 0 {
			return batch
		}
		select {
		case <-time.After(wait):
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil
}

type fakeRequest struct {
	Type, Reason string
	Max          int
	IDs          []int64
	Attempted    *bool
	WaitMillis   int64 `json:"wait_ms"`
	DelayMillis  int64 `json:"delay_ms"`
}

// settle returns the items that are still held.
func (q *fakeQueue) settle(held []*fakeItem, request fakeRequest) []*fakeItem {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.announce()
	return slices.DeleteFunc(held, func(item *fakeItem) bool {
		if request.IDs != nil && !slices.Contains(request.IDs, item.ID) {
			return false
		}
		isGone, delay := request.Type == "ack", time.Duration(request.DelayMillis)*time.Millisecond
		switch {
		case isGone:
		case request.Attempted != nil:
			item.Attempt--
		case int64(item.Attempt) == q.settings.MaxAttempts:
			isGone, item.reason, q.parked = true, request.Reason, append(q.parked, item)
		case delay == 0 && q.settings.Backoff != "":
			delay = fakeBackoff
		}
		if item.isLeased = false; delay > 0 {
			item.due = time.Now().Add(delay)
		}
		if i := slices.Index(q.items, item); isGone {
			q.items = slices.Delete(q.items, i, i+1)
		}
		return true
	})
}

// fakeBackoff is the only back-off that the queue knows.
const fakeBackoff, fakeBackoffSetting = 20 * time.Second, "20s..20s"

func (q *fakeQueue) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") == "" {
		_ = json.NewEncoder(w).Encode(q.settings)
		return
	}
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.CloseNow()
	var (
		held     []*fakeItem
		leasedAt time.Time
	)
	// A watcher that leaves fails the items that it holds.
	defer func() { q.settle(held, fakeRequest{Type: "nack"}) }()
	// Reading goes on during a pull, so that a watcher that has left gets no items.
	ctx, leave := context.WithCancel(r.Context())
	defer leave()
	requests := make(chan fakeRequest, 1024)
	go func() {
		defer close(requests)
		defer leave()
		for {
			var request fakeRequest
			if wsjson.Read(ctx, conn, &request) != nil {
				return
			}
			requests <- request
		}
	}()
	for request := range requests {
		q.mu.Lock()
		q.requests++
		q.mu.Unlock()
		if len(held) > 0 && time.Since(leasedAt) > fakeLease {
			q.t.Error("a lease has run out")
		}
		answer := map[string]any{"batch": "b"}
		switch request.Type {
		case "pull":
			held = q.pull(ctx, request.Max, time.Now().Add(time.Duration(request.WaitMillis)*time.Millisecond))
			answer["type"], answer["items"], answer["lease_ms"], leasedAt = "items", held, fakeLease.Milliseconds(), time.Now()
		case "extend":
			answer["type"], leasedAt = "extended", time.Now()
		default:
			answer["type"], held = "acked", q.settle(held, request)
		}
		if request.Type != "nack" && wsjson.Write(ctx, conn, answer) != nil {
			return
		}
	}
}

// serve returns a client that reaches the queue until the test ends.
func (q *fakeQueue) serve() *http.Client {
	listener := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	ctx, cancel := context.WithCancel(context.Background())
	server := &http.Server{Handler: q, BaseContext: func(net.Listener) context.Context { return ctx }}
	go func() { _ = server.Serve(listener) }()
	q.t.Cleanup(func() {
		cancel()
		_ = server.Close()
	})
	return &http.Client{Transport: &http.Transport{DialContext: listener.dial}}
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	close(l.closed)
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
