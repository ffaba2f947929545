package faults_test

import (
	"cmp"
	"context"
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
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const grantAll = `GRANT USAGE ON SCHEMA pgfeed TO feed; GRANT ALL ON ALL TABLES IN SCHEMA public, pgfeed TO feed;
	GRANT ALL ON ALL FUNCTIONS IN SCHEMA pgfeed TO feed`

// backlog is what has come out of a queue of everything.
type backlog struct {
	queue string
	whole *harness.Subscription
	mu    sync.Mutex
	items map[int64]ledger.Entry
}

// newBacklog makes the queue "work", with a Go worker on each instance, and a JavaScript one on the last.
func newBacklog(whole *harness.Subscription, instances ...*harness.Server) *backlog {
	b := &backlog{queue: "work", whole: whole, items: map[int64]ledger.Entry{}}
	instances[0].Manage(201, "PUT", "/work?ack_timeout=2s&"+whole.Request, "")
	for _, s := range instances {
		pgtest.Run(s.T, func(ctx context.Context) error {
			for batch, err := range client.Watch(ctx, s.Base()+"/_queue/work", 20, harness.QueueClient) {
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
	if last := instances[len(instances)-1]; harness.HasNode() {
		clients := harness.NewClientBridge(last.T)
		pgtest.Run(last.T, func(ctx context.Context) error {
			if err := b.workInJavaScript(ctx, clients, last); ctx.Err() == nil {
				return err
			}
			return nil
		})
	}
	return b
}

func (b *backlog) workInJavaScript(ctx context.Context, clients harness.ClientBridge, s *harness.Server) error {
	loop, err := clients.Begin(ctx, "watch", s.Base()+"/_queue/work", object{"token": harness.QueueToken, "max": 20})
	for err == nil {
		var items []string
		err = loop.Advance(&items)
		for _, item := range items {
			err = cmp.Or(err, b.record([]byte(item)))
		}
		if err == nil {
			_, err = loop.Call("ack") // Its items come again if the answer is an error.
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
	return cmp.Or(err, harness.ErrorUnless(!isRepeat || earlier == entry, "item %d was %v, and is now %v", id, earlier, entry))
}

func (b *backlog) count() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.items)
}

// verify compares the items, in the order of their ids, with the settled model.
func (b *backlog) verify(s *harness.Server, folds bool) int {
	s.T.Helper()
	want := len(b.whole.Events())
	eventually(s.T, "the workers have had every item", func() bool { return b.count() >= want })
	s.AwaitDepth(b.queue, 0)

	b.mu.Lock()
	defer b.mu.Unlock()
	var held ledger.Ledger
	for _, id := range slices.Sorted(maps.Keys(b.items)) {
		held.Entries = append(held.Entries, b.items[id])
	}
	must(s.T, b.whole.Check(folds)(&held))
	return want
}

// writeUntil keeps the writer going, which nothing may hold up.
func (s *cluster) writeUntil(what string, holds func() bool) {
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

// sourceStall checks that a stall shows everywhere, and clears by itself.
func (s *cluster) sourceStall(mentions string, write bool, end func()) {
	began := time.Now()
	// The reason is the last attempt's, and one that waits for two locks in turn meets this cluster's short query timeout.
	shows := func() bool {
		_, status := s.near.Get("/wax/status")
		return strings.Contains(status, mentions)
	}
	if write {
		s.writeUntil("the status tells of the stall", shows)
	}
	eventually(s.t, "the status tells of the stall", shows)
	// A client that is still getting the past hears of the stall only once it has had that.
	s.steady.Await(func() error {
		return harness.ErrorUnless(strings.Contains(s.steady.Reason, mentions), "its progress has live=%t and the reason %q", s.steady.Live, s.steady.Reason)
	})
	s.t.Logf("the stall by %s reached a client after %.1f s", mentions, time.Since(began).Seconds())
	s.near.AwaitReadiness(http.StatusServiceUnavailable)
	s.near.AwaitMetric(1, "pgfeed_stalled")
	s.near.AwaitStall("work", mentions)

	end()
	s.awaitNoStall()
	// The last step may have begun a restart, which is a stall of its own until the writer goes on.
	s.writeUntil("progress, readyz and the metric no longer tell of a stall", func() bool {
		status, _ := s.near.Get("/readyz")
		return s.steady.StallReason() == "" && status == http.StatusOK && s.near.Metric("pgfeed_stalled") == 0
	})
}

// awaitNoStall goes on writing, since a writer that rests amid a restart leaves the head below the queue's cursor.
func (s *cluster) awaitNoStall() {
	s.writeUntil("the queue is no longer stalled", func() bool {
		return s.near.QueueState("work").Error == nil && s.near.Metric("pgfeed_queue_stalled", `queue="work"`) == 0
	})
}

// A chain's writer would wait for the same lock, so only the table's goes on.
func (s *cluster) holdLock() {
	locked := map[string]string{"memento": "transactions", "iota": "transactions", "table": "pgfeed.changes IN EXCLUSIVE MODE"}[s.source]
	s.sourceStall("lock", s.source == "table", s.db.Hold("LOCK "+cmp.Or(locked, "transfers")))
}

func (s *cluster) revokeGrants() {
	// The server's status needs none of the last two, so only a read or a step can show their loss.
	revoked := map[string]string{"memento": "transactions", "iota": "tx_senders", "table": "FUNCTION pgfeed.sequence_changes"}[s.source]
	s.db.Do("REVOKE ALL ON " + cmp.Or(revoked, "transfers") + " FROM feed")
	s.sourceStall("permission denied", true, func() { s.db.Do(grantAll) })
}

func (s *cluster) failWrites() {
	s.db.Do(harness.RefuseItems + " EXECUTE FUNCTION refuse()")
	// The last fault's stall may still show, and must not end the writing before an insert has failed.
	s.writeUntil("the queue stalls", func() bool {
		state := s.far.QueueState("work")
		return state.Stalled && strings.Contains(state.Error.Message, "out of disk")
	})
	s.near.AwaitStall("work", "out of disk")
	s.near.AwaitReadiness(http.StatusOK)
	s.db.Do("DROP FUNCTION refuse CASCADE")
	s.awaitNoStall()
}

func (s *cluster) freezeInstance() {
	must(s.t, s.far.Signal(syscall.SIGSTOP))
	thaw := sync.OnceFunc(func() { _ = s.far.Signal(syscall.SIGCONT) })
	s.t.Cleanup(thaw)
	defer thaw()
	s.writeUntil("the others have it all", func() bool { return s.db.Count("SELECT count(*) FROM pgfeed.instances") < int64(len(s.instances)) })
	before := s.backlog.count()
	s.writeUntil("the queue delivers", func() bool { return s.backlog.count() > before })
}
