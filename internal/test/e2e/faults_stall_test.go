package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// These faults break no connection. They wait, freeze or refuse.

const grantAll = `GRANT USAGE ON SCHEMA pgfeed TO feed; GRANT ALL ON ALL TABLES IN SCHEMA public, pgfeed TO feed;
	GRANT ALL ON ALL FUNCTIONS IN SCHEMA pgfeed TO feed`

// backlog is the queue "work", with a Go worker on each instance, and a JavaScript one on the last.
type backlog struct {
	whole *wish
	mu    sync.Mutex
	items map[int64]ledger.Entry
}

func newBacklog(whole *wish, instances ...*server) *backlog {
	b := &backlog{whole: whole, items: map[int64]ledger.Entry{}}
	instances[0].manage(201, "PUT", "/work?ack_timeout=2s&"+whole.request, "")
	for _, s := range instances {
		pgtest.Run(s.t, func(ctx context.Context) error {
			for batch, err := range client.Watch(ctx, s.base()+"/_queue/work", 20, queueClient) {
				if ctx.Err() != nil {
					return nil
				}
				if err != nil {
					return err
				}
				for _, item := range batch.Items {
					if err := b.record(item.JSON); err != nil {
						return err
					}
				}
				_ = batch.Ack() // Its items come again if it fails.
			}
			return nil
		})
	}
	if last := instances[len(instances)-1]; hasNode() {
		clients := newClientBridge(last.t)
		pgtest.Run(last.t, func(ctx context.Context) error {
			if err := b.workInJavaScript(ctx, clients, last); ctx.Err() == nil {
				return err
			}
			return nil
		})
	}
	return b
}

func (b *backlog) workInJavaScript(ctx context.Context, clients clientBridge, s *server) error {
	loop, err := clients.begin(ctx, "watch", s.base()+"/_queue/work", object{"token": queueToken, "max": 20})
	for err == nil {
		var items []string
		err = loop.advance(&items)
		for _, item := range items {
			err = cmp.Or(err, b.record([]byte(item)))
		}
		if err == nil {
			_, err = loop.call("ack") // Its items come again if the answer is an error.
		}
	}
	return err
}

func (b *backlog) record(item []byte) error {
	message, err := ledger.Parse(item)
	b.mu.Lock()
	defer b.mu.Unlock()
	id, entry := gjson.GetBytes(item, "id").Int(), message.Entry()
	earlier, isRepeat := b.items[id]
	b.items[id] = entry
	return cmp.Or(err, unless(!isRepeat || earlier == entry, "item %d was %v, and is now %v", id, earlier, entry))
}

func (b *backlog) count() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.items)
}

// verify compares the items, in the order of their ids, with the settled model.
func (b *backlog) verify(s *server, folds bool) int {
	s.t.Helper()
	want := len(b.whole.events())
	eventually(s.t, "the workers have had every item", func() bool { return b.count() >= want })
	s.awaitDepth("work", 0)

	b.mu.Lock()
	defer b.mu.Unlock()
	var held ledger.Ledger
	for _, id := range slices.Sorted(maps.Keys(b.items)) {
		held.Entries = append(held.Entries, b.items[id])
	}
	must(s.t, b.whole.check(folds)(&held))
	return want
}

// writeUntil keeps the writer going, which nothing may hold up.
func (s *stage) writeUntil(what string, holds func() bool) {
	s.t.Helper()
	var wroteAt time.Time
	eventually(s.t, what, func() bool {
		if time.Since(wroteAt) > 500*time.Millisecond {
			s.step()
			wroteAt = time.Now()
		}
		return holds()
	})
}

type queueState struct {
	Stalled bool
	Error   *client.Error
}

func (s *server) queueState(name string) (state queueState) {
	s.t.Helper()
	_, body := s.ask("GET", "/_queue/"+name, "", "Authorization", "Bearer "+queueToken)
	must(s.t, json.Unmarshal([]byte(body), &state))
	return state
}

// awaitStall waits until a queue's status, and its metric, show a stall that mentions a cause.
func (s *server) awaitStall(name, mentions string) {
	s.t.Helper()
	eventually(s.t, name+" is stalled by "+mentions, func() bool {
		state := s.queueState(name)
		return state.Stalled && state.Error.Retry && strings.Contains(state.Error.Message, mentions)
	})
	s.awaitMetric(1, "pgfeed_queue_stalled", fmt.Sprintf("queue=%q", name))
	if s.metric("pgfeed_queue_failed") != 0 {
		s.t.Errorf("%s counts as failed", name)
	}
}

func (s *server) awaitNoStall(name string) {
	s.t.Helper()
	s.awaitQueue(name, "is no longer stalled", func(q client.QueueStatus) bool { return q.Error == nil })
	s.awaitMetric(0, "pgfeed_queue_stalled", fmt.Sprintf("queue=%q", name))
}

func (f *follower) stallReason() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.reason
}

// sourceStall checks that a stall shows everywhere, and clears by itself.
func (s *stage) sourceStall(mentions string, write bool, end func()) {
	began := time.Now()
	shows := func() bool { return strings.Contains(s.steady.stallReason(), mentions) }
	if write {
		s.writeUntil("progress tells of the stall", shows)
	}
	eventually(s.t, "progress tells of the stall", shows)
	s.t.Logf("the stall by %s reached a client after %.1f s", mentions, time.Since(began).Seconds())
	s.near.awaitReadiness(http.StatusServiceUnavailable)
	// The reason is the last attempt's, and one that waits for two locks in turn meets this stage's short query timeout.
	eventually(s.t, "the status tells of the stall", func() bool {
		_, status := s.near.get("/wax/status")
		return strings.Contains(status, mentions)
	})
	s.near.awaitMetric(1, "pgfeed_stalled")
	s.near.awaitStall("work", mentions)

	end()
	s.near.awaitReadiness(http.StatusOK)
	s.near.awaitMetric(0, "pgfeed_stalled")
	s.near.awaitNoStall("work")
	eventually(s.t, "progress no longer tells of a stall", func() bool { return s.steady.stallReason() == "" })
}

// A chain's writer would wait for the same lock, so only the table's goes on.
func (s *stage) holdLock() {
	locked := map[string]string{"memento": "transactions", "iota": "transactions", "table": "pgfeed.changes IN EXCLUSIVE MODE"}[s.source]
	s.sourceStall("lock", s.source == "table", s.db.Hold("LOCK "+cmp.Or(locked, "transfers")))
}

func (s *stage) revokeGrants() {
	// The server's status needs none of the last two, so only a read or a step can show their loss.
	revoked := map[string]string{"memento": "transactions", "iota": "tx_senders", "table": "FUNCTION pgfeed.sequence_changes"}[s.source]
	s.db.Do("REVOKE ALL ON " + cmp.Or(revoked, "transfers") + " FROM feed")
	s.sourceStall("permission denied", true, func() { s.db.Do(grantAll) })
}

const refuseItems = `
	CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full USING MESSAGE = 'a secret of the database'; END $$;
	CREATE TRIGGER refuse BEFORE INSERT ON pgfeed.queue_items FOR EACH ROW`

func (s *stage) failWrites() {
	s.db.Do(refuseItems + " EXECUTE FUNCTION refuse()")
	// The last fault's stall may still show, and must not end the writing before an insert has failed.
	s.writeUntil("the queue stalls", func() bool {
		state := s.far.queueState("work")
		return state.Stalled && strings.Contains(state.Error.Message, "out of disk")
	})
	s.near.awaitStall("work", "out of disk")
	s.near.awaitReadiness(http.StatusOK)
	s.db.Do("DROP FUNCTION refuse CASCADE")
	s.near.awaitNoStall("work")
}

func (s *stage) freezeInstance() {
	must(s.t, s.far.Signal(syscall.SIGSTOP))
	thaw := sync.OnceFunc(func() { _ = s.far.Signal(syscall.SIGCONT) })
	s.t.Cleanup(thaw)
	defer thaw()
	s.writeUntil("the others have it all", func() bool { return s.db.Count("SELECT count(*) FROM pgfeed.instances") < int64(len(s.instances)) })
	before := s.backlog.count()
	s.writeUntil("the queue delivers", func() bool { return s.backlog.count() > before })
}
