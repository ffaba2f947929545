package queues_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestLongerLeaseKeepsASilentWatcher(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.ServeInProcess(harness.Options{API: api.Options{StallTimeout: time.Second}})
	s.Manage(201, "PUT", "/work?ack_timeout=1s", "")
	s.Manage(201, "PUT", "/other?ack_timeout=3s", "")
	j.Add(1)
	s.AwaitDepth("work", 1)
	w := s.Watch("work")
	s.Manage(200, "PATCH", "/work?ack_timeout=1m", "")
	held := w.Pull(1).Want("1/1")

	// This one falls silent later, and may be so for longer than the first could before the change.
	s.Watch("other").Pull(1).Want("1/1")
	j.AwaitCount("the other watcher is dropped", 0, "SELECT count(*) FROM pgfeed.queue_watchers JOIN pgfeed.queues ON id = queue WHERE name = 'other'")
	w.Ack(held)
}

func TestFrozenWorkerLosesItsExclusiveQueue(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	s := j.ServeInProcess(harness.Options{API: api.Options{StallTimeout: time.Second}})
	s.Manage(201, "PUT", "/work?exclusive=true&max_attempts=1&ack_timeout=1s", "")
	j.Add(3)
	s.AwaitDepth("work", 3)
	frozen := s.Watch("work")
	frozen.Pull(1).Want("1/1")
	// The first item is spent, and may not be parked yet when the second goes out.
	eventually(t, "the lease has run out", func() bool {
		return j.DB.Count("SELECT count(*) FROM pgfeed.queue_items WHERE leased_until > now()") == 0
	})
	frozen.Pull(1).Want("2/1")
	frozen.WantNothing()
	s.AwaitQueue("work", "has lost its watcher", func(q client.QueueStatus) bool { return q.Watchers == 0 })
	s.Watch("work").Pull(1).Want("3/1")
}

// serveTLS starts a second instance, and returns a way to watch on it.
func serveTLS(j *harness.Jobs, options harness.Options) (watch func(name string) *harness.Socket) {
	t, files := j.T, harness.NewCertificate(j.T)
	pair, err := tls.LoadX509KeyPair(files.ChainFile, files.KeyFile)
	must(t, err)
	options.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	address := j.ServeInProcess(options).Address
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: files.Roots, ServerName: harness.CertifiedName}}
	return func(name string) *harness.Socket {
		ctx, url := pgtest.Context(t), "wss://"+address+"/wax/_queue/"+name+"?access_token="+harness.QueueToken
		conn, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}})
		must(t, err)
		t.Cleanup(func() { _ = conn.CloseNow() })
		conn.SetReadLimit(-1)
		return &harness.Socket{Conn: conn, T: t, Ctx: ctx}
	}
}

// sendPing does not wait for the pong, which only a reader would see.
func sendPing(s *harness.Socket) {
	ctx, cancel := context.WithCancel(s.Ctx)
	done := make(chan error)
	go func() { done <- s.Ping(ctx) }()
	s.T.Cleanup(func() {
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
			j, options := harness.NewJobs(t), harness.Options{API: api.Options{StallTimeout: stallTimeout}}
			s := j.ServeInProcess(options)
			s.Manage(201, "PUT", "/work?ack_timeout="+lease.String(), "")
			j.Add(1)
			j.AddLarge()
			j.AwaitItems(2)

			var w *harness.Worker
			ping := func() {}
			switch transport {
			case "tcp":
				link := s.Socket("/_queue/work?access_token=" + harness.QueueToken)
				w, ping = link.Worker(), func() { sendPing(link) }
			case "tls":
				link := serveTLS(j, options)("work")
				w, ping = link.Worker(), func() { sendPing(link) }
			default:
				w = s.WatchByWebRTC("work")
			}
			held := w.Pull(1).Want("1/1")
			w.Pull(1)
			extensions := time.NewTicker(lease / 10)
			defer extensions.Stop()
			for began := time.Now(); time.Since(began) < 2*(lease+stallTimeout); <-extensions.C {
				ping()
				w.Tell("extend", held)
			}
			w.Tell("ack", held)
			j.AwaitItems(1)
			// Decoding this much could take longer than the worker may be silent.
			if large, err := w.Receive(); err != nil || !bytes.Contains(large[:min(len(large), 200)], []byte(`{"id":2,"attempt":1,`)) {
				t.Fatalf("got %.200s, %v", large, err)
			}
			w.Expect("acked")

			// Now it neither reads nor sends.
			silentSince := time.Now()
			w.Pull(1)
			j.AwaitCount("the worker is dropped", 0, "SELECT count(*) FROM pgfeed.queue_watchers")
			if waited := time.Since(silentSince); waited < lease+stallTimeout || waited > 5*(lease+stallTimeout) {
				t.Errorf("it was dropped after %s", waited)
			}
		})
	}
}
