package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// addLarge adds an item that no connection's buffers can hold.
func (j *jobs) addLarge() {
	j.last++
	j.db.Do("INSERT INTO jobs VALUES ($1, repeat('x', 3000000))", j.last)
}

func (j *jobs) awaitCount(what string, want int64, sql string) {
	j.t.Helper()
	eventually(j.t, what, func() bool { return j.db.Count(sql) == want })
}

func (j *jobs) awaitItems(count int64) {
	j.t.Helper()
	j.awaitCount("the queue has its items", count, "SELECT count(*) FROM pgfeed.queue_items")
}

func (j *jobs) awaitLeased(count int64) {
	j.t.Helper()
	j.awaitCount("the items are leased", count, "SELECT count(*) FROM pgfeed.queue_items WHERE leased_until > now()")
}

// serveTLS starts a second instance, and returns a way to watch on it.
func (j *jobs) serveTLS(flags ...string) (watch func(name string) *socket) {
	t, address, files := j.t, freeAddress(j.t), newCertificate(j.t)
	process := background(t, pgfeed(t, append([]string{
		"serve", "--source", "table", "--public", "--name", "wax", "--queue-token", queueToken, "--database-url", j.db.URL,
		"--listen", address, "--metrics-listen", "127.0.0.1:0", "--tls-cert", files.chainFile, "--tls-key", files.keyFile,
	}, flags...)...))
	eventually(t, "it serves", func() bool { return strings.Contains(process.Output(), "msg=serving") })
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: files.roots, ServerName: certifiedName}}
	return func(name string) *socket {
		ctx, url := pgtest.Context(t), "wss://"+address+"/wax/_queue/"+name+"?access_token="+queueToken
		conn, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}})
		must(t, err)
		t.Cleanup(func() { _ = conn.CloseNow() })
		conn.SetReadLimit(-1)
		return &socket{Conn: conn, t: t, ctx: ctx}
	}
}

// sendPing does not wait for the pong, which only a reader would see.
func (s *socket) sendPing() {
	ctx, cancel := context.WithCancel(s.ctx)
	done := make(chan error)
	go func() { done <- s.Ping(ctx) }()
	s.t.Cleanup(func() {
		cancel()
		<-done
	})
}

func TestWorkerThatDoesNotReadIsKeptWhileItExtends(t *testing.T) {
	t.Parallel()
	const lease, stallTimeout = 2 * time.Second, 400 * time.Millisecond
	for _, transport := range []string{"tcp", "tls", "webrtc"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			j, flags := newJobs(t), []string{"--stall-timeout", stallTimeout.String()}
			s := serve(t, "table", j.db.URL, append(append(withQueues, "--public"), flags...)...)
			s.manage(201, "PUT", "/work?ack_timeout="+lease.String(), "")
			j.add(1)
			j.addLarge()
			j.awaitItems(2)

			var w *worker
			ping := func() {}
			switch transport {
			case "tcp":
				link := s.socket("/_queue/work?access_token=" + queueToken)
				w, ping = link.worker(), link.sendPing
			case "tls":
				link := j.serveTLS(flags...)("work")
				w, ping = link.worker(), link.sendPing
			default:
				w = s.watchByWebRTC("work")
			}
			held := w.pull(1).want("1/1")
			w.pull(1)
			extensions := time.NewTicker(lease / 10)
			defer extensions.Stop()
			for began := time.Now(); time.Since(began) < 2*(lease+stallTimeout); <-extensions.C {
				ping()
				w.tell("extend", held)
			}
			w.tell("ack", held)
			j.awaitItems(1)
			// Decoding this much could take longer than the worker may be silent.
			if large, err := w.receive(); err != nil || !bytes.Contains(large[:min(len(large), 200)], []byte(`{"id":2,"attempt":1,`)) {
				t.Fatalf("got %.200s, %v", large, err)
			}
			w.expect("acked")

			// Now it neither reads nor sends.
			silentSince := time.Now()
			w.pull(1)
			j.awaitCount("the worker is dropped", 0, "SELECT count(*) FROM pgfeed.queue_watchers")
			if waited := time.Since(silentSince); waited < lease+stallTimeout || waited > 5*(lease+stallTimeout) {
				t.Errorf("it was dropped after %s", waited)
			}
		})
	}
}

func TestAnswersThatNobodyReadsAreBounded(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	s.manage(201, "PUT", "/work?ack_timeout=1h", "")
	j.addLarge()
	w := s.watch("work").pull(1)
	j.awaitLeased(1)
	// Answers pile up only once the batch has filled the socket. A write fails when the server has hung up.
	eventually(t, "the batch is given back", func() bool {
		for range 1000 {
			if w.write([]byte(`{"type":"extend","batch":"none"}`)) != nil {
				break
			}
		}
		return j.db.Count("SELECT count(*) FROM pgfeed.queue_items WHERE leased_until > now()") == 0
	})
	s.awaitMetric(0, "pgfeed_places_taken")
}

func TestShutdownTakesAcksAndUsesUpNoAttempt(t *testing.T) {
	overEachWatchTransport(t, func(t *testing.T, j *jobs, s *server, watch func(string) *worker) {
		s.manage(201, "PUT", "/work?ack_timeout=1h&max_attempts=1", "")
		j.add(4)
		j.addLarge()
		j.awaitItems(5)
		w, notReading := watch("work"), watch("work")
		first, second := w.pull(1).want("1/1"), w.pull(1).want("2/1")
		w.pull(2).want("3/1 4/1")
		notReading.pull(1)
		j.awaitLeased(5)

		// At the signal one ack waits for the database, and the other has yet to be read.
		lock, err := j.db.Begin(t.Context())
		must(t, err)
		defer lock.Rollback(t.Context())
		_, err = lock.Exec(t.Context(), "SELECT FROM pgfeed.queue_items WHERE id = 1 FOR UPDATE")
		must(t, err)
		bystander := s.socket("/stream")
		w.tell("ack", first).tell("ack", second)
		j.awaitCount("the ack waits", 1, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")
		must(t, s.Signal(syscall.SIGTERM))
		bystander.expect("error")
		must(t, lock.Rollback(t.Context()))

		w.expect("acked")
		w.expect("acked")
		w.expect("shutting_down")
		w.close()
		patience, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		defer cancel()
		must(t, s.Wait(patience))
		s.start()
		watch("work").pull(9).want("3/1 4/1 5/1")
	})
}

func TestOnlyAWorkersOwnFailureUsesUpAnAttempt(t *testing.T) {
	overEachWatchTransport(t, func(_ *testing.T, j *jobs, s *server, watch func(string) *worker) {
		s.manage(201, "PUT", "/work?ack_timeout=1h", "")
		j.add(1)
		w := watch("work")
		w.send(`{"type":"nack","batch":%q,"attempted":false}`, w.pull(1).want("1/1"))
		w.send(`{"type":"nack","batch":%q,"attempted":true}`, w.pull(1).want("1/1"))
		held := w.pull(1).want("1/2")

		j.db.Do("ALTER TABLE pgfeed.queue_removals ADD CONSTRAINT failing CHECK (false) NOT VALID")
		w.tell("ack", held).expect("unavailable")
		w = watch("work")
		held = w.pull(1).want("1/2")

		w.send(`{"type":"ack","batch":%q,"attempted":false}`, held).expect("bad_request")
		watch("work").pull(1).want("1/3")
	})
}

func TestExtendIsAnsweredOnlyOnRequest(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	s.manage(201, "PUT", "/work?ack_timeout=1h", "")
	j.add(1)
	w := s.watch("work")
	held := w.pull(1).want("1/1")
	if answer := w.tell("extend", held).send(`{"type":"extend","batch":%q,"confirm":true}`, held).expect("extended"); answer.Batch != held {
		t.Errorf("the answer is %+v", answer)
	}
	w.ack(held)
	w.send(`{"type":"extend","batch":%q,"confirm":true}`, held).expect("lease_expired")
}

func TestPeekConsumesNothing(t *testing.T) {
	t.Parallel()
	j := newJobs(t)
	s := j.serve()
	s.manage(201, "PUT", "/work?ack_timeout=1h", "")
	url := s.base() + "/_queue/work"
	if items, err := client.PeekQueue(t.Context(), url, 1, queueClient); err != nil || len(items) != 0 {
		t.Errorf("an empty queue has %v, %v", items, err)
	}
	j.add(120)
	j.awaitItems(120)
	w := s.watch("work")
	w.pull(1).want("1/1")

	var page queueMessage
	must(t, json.Unmarshal([]byte(s.manage(200, "GET", "/work/items", "")), &page))
	if len(page.Items) != 100 {
		t.Errorf("the page has %d items", len(page.Items))
	}
	lines := strings.Split(strings.TrimSpace(mustRun(t, "queue", "peek", url, "--limit", "2", "--queue-token", queueToken)), "\n")
	if len(lines) != 2 || !strings.HasPrefix(lines[0], `{"id":1,"attempt":1,`) || !strings.HasPrefix(lines[1], `{"id":2,"attempt":0,`) {
		t.Errorf("peek printed %q", lines)
	}
	w.pull(2).want("2/1 3/1")

	for _, query := range []string{"limit=0", "limit=10001", "limit=few", "max=1"} {
		s.manage(400, "GET", "/work/items?"+query, "")
	}
	s.manage(404, "GET", "/nothing/items", "")
	if status, _ := s.get("/wax/_queue/work/items"); status != http.StatusUnauthorized {
		t.Errorf("without the token it got %d", status)
	}
}
