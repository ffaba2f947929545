package e2e

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/launch"
)

// Every secret in these tests has "hush" in it, which no log or reason may have.
const webhookSecret = "whsec_hushhushhushhushhushhushhushhush"

// forwarder is "pgfeed queue forward".
type forwarder struct {
	*launch.Process
	t       *testing.T
	metrics string
}

func (s *server) forward(t *testing.T, queue, destination string, flags ...string) *forwarder {
	t.Helper()
	f := &forwarder{t: t, metrics: freeAddress(t)}
	f.Process = background(t, pgfeed(t, append([]string{
		"queue", "forward", s.base() + "/_queue/" + queue, destination, "--token", queueToken, "--metrics-listen", f.metrics,
	}, flags...)...))
	t.Cleanup(func() {
		if err := f.End(syscall.SIGTERM); err != nil && !strings.Contains(err.Error(), "killed") {
			t.Errorf("the forwarder ended with %v", err)
		}
		if strings.Contains(f.Output(), "hush") {
			t.Error("the forwarder has logged a secret")
		}
		if t.Failed() {
			t.Logf("the forwarder's log:\n%s", f.Output())
		}
	})
	must(t, f.AwaitHTTP(t.Context(), "http://"+f.metrics+"/metrics"))
	return f
}

// metric is -1 until the forwarder has it.
func (f *forwarder) metric(name string, labels ...string) float64 {
	value, err := launch.Metric(f.t.Context(), f.metrics, "pgfeed_forward_"+name, labels...)
	if err != nil {
		return -1
	}
	return value
}

// awaitOutage returns once the forwarder has reported an outage, and has tried again since.
func (f *forwarder) awaitOutage(cause string) {
	f.t.Helper()
	stillDown := regexp.MustCompile("the destination is still down.*" + cause)
	eventually(f.t, "the forwarder reports an outage with "+cause, func() bool {
		return stillDown.MatchString(f.Output()) && f.metric("destination_up") == 0
	})
}

// awaitOnlyParked waits until a queue has nothing left but the parked item of one job.
func (s *server) awaitOnlyParked(t *testing.T, queue string, job int, reason string) {
	t.Helper()
	var status client.QueueStatus
	eventually(t, queue+" is drained", func() bool {
		queues, err := client.ListQueues(t.Context(), s.base()+"/_queue/"+queue, queueClient)
		if err == nil {
			status = queues[0]
		}
		return status.Depth == 0 && status.Parked > 0
	})
	parked, err := client.ParkedItems(t.Context(), s.base()+"/_queue/"+queue, 0, queueClient)
	must(t, err)
	if len(parked) != 1 || jobOf(parked[0]) != job || !strings.Contains(parked[0].Reason, reason) || strings.Contains(parked[0].Reason, "hush") {
		t.Errorf("%d items are parked, first job %d for %q; want only job %d for %q", len(parked), jobOf(parked[0]), parked[0].Reason, job, reason)
	}
}

func jobOf(item client.Item) int {
	job, _ := strconv.Atoi(item.Key["id"])
	return job
}

// post is a request that a webhook got.
type post struct {
	client.Item
	webhookID string
	// status is 0 until it has been answered.
	status int
}

// endpoint is a webhook that checks signatures with the standard's own library.
type endpoint struct {
	t       *testing.T
	address string
	secret  string

	mu     sync.Mutex
	server *http.Server
	answer func(context.Context, http.Header, client.Item) int
	posts  []*post
}

func answering(status int) func(context.Context, http.Header, client.Item) int {
	return func(context.Context, http.Header, client.Item) int { return status }
}

// failing answers one job with 500, and takes the others.
func failing(job int) func(context.Context, http.Header, client.Item) int {
	return func(_ context.Context, _ http.Header, item client.Item) int {
		if jobOf(item) == job {
			return http.StatusInternalServerError
		}
		return http.StatusNoContent
	}
}

// newEndpoint refuses connections until it is given an answer.
func newEndpoint(t *testing.T) *endpoint {
	e := &endpoint{t: t, address: freeAddress(t), secret: webhookSecret}
	t.Cleanup(func() { e.set(nil) })
	return e
}

func (e *endpoint) url() string { return "http://me:hush@" + e.address + "/hush?key=hush" }

func (e *endpoint) forwardFrom(s *server, queue string, flags ...string) *forwarder {
	e.t.Helper()
	return s.forward(e.t, queue, e.url(), append([]string{"--secret", webhookSecret}, flags...)...)
}

// set changes the answer. With nil, the endpoint drops its connections and refuses new ones.
func (e *endpoint) set(answer func(context.Context, http.Header, client.Item) int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch e.answer = answer; {
	case answer == nil && e.server != nil:
		_ = e.server.Close()
		e.server = nil
	case answer != nil && e.server == nil:
		listener, err := new(net.ListenConfig).Listen(e.t.Context(), "tcp", e.address)
		must(e.t, err)
		server := &http.Server{Handler: e}
		go func() { _ = server.Serve(listener) }()
		e.server = server
	}
}

func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if user, password, _ := r.BasicAuth(); user != "me" || password != "hush" || r.RequestURI != "/hush?key=hush" {
		e.t.Errorf("%s came from %s:%s", r.RequestURI, user, password)
	}
	p := &post{webhookID: r.Header.Get("webhook-id")}
	e.mu.Lock()
	answer := e.answer
	verifier, _ := standardwebhooks.NewWebhook(e.secret)
	if err := verifier.Verify(body, r.Header); err != nil || r.Method != http.MethodPost || json.Unmarshal(body, &p.Item) != nil {
		e.t.Errorf("the %s of %.200s is not a signed item: %v", r.Method, body, err)
	}
	e.posts = append(e.posts, p)
	e.mu.Unlock()
	if answer == nil {
		panic(http.ErrAbortHandler)
	}

	status := answer(r.Context(), w.Header(), p.Item)
	e.mu.Lock()
	p.status = status
	e.mu.Unlock()
	w.WriteHeader(status)
}

// received returns the posts in the order of their arrival.
func (e *endpoint) received() (posts []post) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, p := range e.posts {
		posts = append(posts, *p)
	}
	return posts
}

func (e *endpoint) jobs(keep func(post) bool) (jobs []int) {
	for _, p := range e.received() {
		if keep(p) {
			jobs = append(jobs, jobOf(p.Item))
		}
	}
	return jobs
}

func isTaken(p post) bool { return p.status/100 == 2 }

func (e *endpoint) awaitTaken(count int) {
	e.t.Helper()
	eventually(e.t, "the endpoint has taken "+strconv.Itoa(count)+" jobs", func() bool {
		return len(slices.Compact(slices.Sorted(slices.Values(e.jobs(isTaken))))) >= count
	})
}
