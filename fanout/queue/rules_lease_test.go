package queue_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/fanout/queue"
)

func TestLeases(t *testing.T) {
	t.Parallel()

	rule(t, "a lease begins when the wait for a lock ends", func(t *testing.T, in *instance) {
		in.create("ack_timeout=3s")
		in.addJobs("a")
		in.awaitDepth(1)
		waiting, other := in.worker(), in.worker()

		release := in.Hold("LOCK pgfeed.queue_items")
		answer := waiting.pullLater(1)
		// The status needs the same table, and says what it can. By then the pull has waited longer than its lease.
		for began := time.Now(); time.Since(began) < 4*time.Second; {
			in.await("is stalled", func(q queue.Status) bool {
				return q.Stalled && q.Error.Retry && strings.Contains(q.Error.Message, "lock")
			})
			in.awaitMetric("pgfeed_queue_stalled", 1)
			if in.metric("pgfeed_queue_failed") != 0 {
				t.Error("the queue counts as failed")
			}
		}
		releasedAt := in.Count("SELECT extract(epoch FROM clock_timestamp())::bigint")
		release()

		batch := (<-answer).want("1/1")
		if endsAt := in.Count("SELECT extract(epoch FROM leased_until)::bigint FROM pgfeed.queue_items"); endsAt < releasedAt+3 {
			t.Errorf("the lease ends %d s after the lock did", endsAt-releasedAt)
		}
		other.wantNothing()
		waiting.ack(batch)
	})

	rule(t, "a lease outlasts a slow commit", func(_ *testing.T, in *instance) {
		in.create("ack_timeout=2s&max_attempts=1")
		in.addJobs("a")
		in.awaitDepth(1)
		// A synchronous standby that pauses would do the same.
		in.Do(`CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(2.5); RETURN NULL; END $$;
			CREATE CONSTRAINT TRIGGER slow AFTER UPDATE ON pgfeed.queue_items INITIALLY DEFERRED FOR EACH ROW
			WHEN (OLD.batch IS NULL) EXECUTE FUNCTION slow()`)
		w := in.worker()
		w.ack(w.pull(1).want("1/1"))
	})

	rule(t, "the backoff doubles up to its limit", func(t *testing.T, in *instance) {
		for _, bad := range []string{"5", "5m..1s", "1s..", "0s..1s", "1s..31d"} {
			in.wantRefused(in.createError("backoff="+bad), "backoff")
		}
		in.create("backoff=1h+..+5h&ack_timeout=1h")
		in.addJobs("a")
		w := in.worker()
		for attempt, hours := range [][2]float64{{1, 1.25}, {2, 2.5}, {4, 5}, {4, 5}} {
			w.nack(w.pull(1).want(fmt.Sprint("1/", attempt+1)))
			w.wantNothing()
			var wait float64
			must(t, in.QueryRow(t.Context(), "SELECT extract(epoch FROM leased_until - now()) / 3600 FROM pgfeed.queue_items").Scan(&wait))
			if wait < hours[0]-0.1 || wait > hours[1] {
				t.Errorf("after attempt %d it waits %.2f hours, want %v", attempt+1, wait, hours)
			}
			in.Do("UPDATE pgfeed.queue_items SET leased_until = now()")
		}

		// A lease that runs out is a failure too, and the item holds up no other meanwhile.
		w.pull(1).want("1/5")
		in.Do("UPDATE pgfeed.queue_items SET leased_until = now() - interval '3 hours'")
		in.addJobs("a")
		w.pull(2).want("2/1")
		in.Do("UPDATE pgfeed.queue_items SET leased_until = now() - interval '6 hours' WHERE id = 1")
		w.pull(2).want("1/6")
	})

	rule(t, "an exclusive queue waits for its first item", func(t *testing.T, in *instance) {
		in.create("exclusive=true")
		in.addJobs("aaaa")
		w := in.worker()
		batch := w.pull(3).want("1/1 2/1 3/1")
		must(t, w.NackWith(t.Context(), batch, queue.Nack{IDs: []int64{1}, Delay: new(300 * time.Millisecond)}))
		must(t, w.NackWith(t.Context(), batch, queue.Nack{IDs: []int64{3}}))
		w.ack(w.pull(9).want("1/2"))
		w.wantNothing()
		w.ack(batch)
		w.pull(9).want("3/2 4/1")
	})
}
