package session_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/fanout"
	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestAnswersThatNobodyReadsAreBounded(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.ServeInProcess(harness.Options{})
	s.Manage(201, "PUT", "/work?ack_timeout=1h", "")
	j.AddLarge()
	w := s.Watch("work").Pull(1)
	j.AwaitLeased(1)
	// Answers pile up only once the batch has filled the socket. A write fails when the server has hung up.
	eventually(t, "the batch is given back", func() bool {
		for range 1000 {
			if w.Write([]byte(`{"type":"extend","batch":"none"}`)) != nil {
				break
			}
		}
		return j.DB.Count("SELECT count(*) FROM pgfeed.queue_items WHERE leased_until > now()") == 0
	})
	s.AwaitMetric(0, "pgfeed_places_taken")
}

func TestSlots(t *testing.T) {
	t.Parallel()

	rule(t, "subscribing again keeps the slot and leaves no gap", func(t *testing.T, c *harness.MementoChain) {
		c.Pay(1)
		s := c.ServeInProcess(harness.Options{Hub: fanout.Options{MaxSubscribers: 1}})
		client := s.Socket("/stream")
		client.WriteText(`{"type":"subscribe","accounts":["carol"]}`)
		cursor := client.Expect("subscribed").Cursor
		c.Pay(2)
		client.WriteText(`{"type":"subscribe","accounts":"nobody"}`)
		client.WriteText(fmt.Sprintf(`{"type":"subscribe","accounts":["carol","bob"],"cursor":%q,"start_block":5}`, cursor))
		client.Expect("subscribed")
		client.Expect("subscribed")
		for block := range int64(2) {
			if m := client.Expect("trace"); m.BlockNum != 1001+block {
				t.Fatalf("got block %d", m.BlockNum)
			}
		}
	})

	rule(t, "one cap covers every protocol", func(t *testing.T, c *harness.MementoChain) {
		c.Pay(1)
		s := c.ServeInProcess(harness.Options{Hub: fanout.Options{MaxSubscribers: 2}})
		first := harness.Follow(s, harness.DialEvents, "").AwaitSubscribed()
		harness.Follow(s, harness.DialSocketIO, "accounts=bob").AwaitSubscribed()

		for _, path := range []string{"/stream", harness.SocketIOPath} {
			if response := s.RefusedSocket(path, nil); response.StatusCode != http.StatusServiceUnavailable || response.Header.Get("Retry-After") == "" {
				t.Errorf("%s got %s with %v", path, response.Status, response.Header)
			}
		}
		if status, body := s.Get("/wax/events"); status != http.StatusServiceUnavailable || !strings.Contains(body, "too_many_subscribers") {
			t.Errorf("a page got %d %s", status, body)
		}
		// An EventSource would not come back after a 503.
		if status, body := s.Get("/wax/stream"); status != http.StatusOK || !strings.HasPrefix(body, "retry: ") || !strings.Contains(body, "too_many_subscribers") {
			t.Errorf("server-sent events got %d %s", status, body)
		}
		s.AwaitMetric(4, "pgfeed_refusals_total", `code="too_many_subscribers"`)

		waiting := harness.Follow(s, harness.DialClient, "from=oldest")
		first.Stop()
		waiting.AwaitEntries(c.From(0))
	})
}

func TestEndOfASession(t *testing.T) {
	t.Parallel()

	rule(t, "a shutdown tells clients to resume", func(t *testing.T, c *harness.MementoChain) {
		c.Pay(1)
		s := c.ServeInProcess(harness.Options{})
		live, undecided := s.Socket("/stream?from=now"), s.Socket("/stream")
		live.Expect("subscribed")
		// This one never reads, and must not hold the server up.
		s.Socket("/stream?from=oldest")
		c.PayWithMemo(5, 1_000_000)
		for range 5 {
			live.Expect("trace")
		}

		go s.Stop()
		for _, client := range []*harness.Socket{live, undecided} {
			if m := client.Expect("error"); m.Code != "shutting_down" || !m.Retry {
				t.Errorf("got %+v", m)
			}
			if status := client.AwaitClose(); status != websocket.StatusGoingAway {
				t.Errorf("closed with %v", status)
			}
		}
		s.Stop()
	})

	rule(t, "only clients that stall altogether are dropped", func(t *testing.T, c *harness.MementoChain) {
		c.Pay(1)
		s := c.ServeInProcess(harness.Options{API: api.Options{StallTimeout: 2 * time.Second}})
		quiet := harness.Follow(s, harness.DialWebSocket, "accounts=nobody").AwaitSubscribed()
		s.Socket("/stream?accounts=nobody")
		s.Socket("/stream?accounts=bob&from=oldest")
		c.PayWithMemo(8, 1_000_000)

		if m := s.Socket("/stream").Expect("error"); !strings.Contains(m.Message, "no subscription") {
			t.Errorf("got %+v", m)
		}
		s.AwaitMetric(1, "pgfeed_places_taken")
		if quiet.Connects.Load() != 1 {
			t.Error("a client that answers pings was dropped")
		}
	})

	rule(t, "answers that nobody asked for do not keep a silent client", func(t *testing.T, c *harness.MementoChain) {
		must(t, c.Commit(t.Context(), slices.Repeat(sim.Block{sim.Transfer("alice", "bob", "1.00000000 WAX", "")}, 640)))
		s := c.ServeInProcess(harness.Options{API: api.Options{StallTimeout: 2 * time.Second}})
		socket := s.Socket(harness.SocketIOPath)
		socket.WriteText("40")
		socket.WriteText(`42["startStreaming",{"accounts":["bob"],"start_block":1000}]`)
		// It answers each ping many times over, up to the first one after the events.
		for events, done := 0, false; !done; {
			if packet := socket.ReadText(); packet == "2" {
				for range 10 {
					socket.WriteText("3")
				}
				done = events == len(c.Chain)
			} else if strings.HasPrefix(packet, "42") {
				events++
			}
		}
		s.AwaitMetric(0, "pgfeed_places_taken")
	})
}
