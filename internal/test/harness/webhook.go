package harness

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/pgfeed/pgfeed/api/client"
)

// WebhookSecret has "hush" in it, as every secret in these tests does. No log or reason may have that.
const WebhookSecret = "whsec_hushhushhushhushhushhushhushhush"

func JobOf(item client.Item) int {
	job, _ := strconv.Atoi(item.Key["id"])
	return job
}

// Post is a request that a webhook got.
type Post struct {
	client.Item
	WebhookID string
	// status is 0 until it has been answered.
	status int
}

// Webhook is a webhook that checks signatures with the standard's own library.
type Webhook struct {
	T       *testing.T
	address string
	Secret  string

	mu     sync.Mutex
	server *http.Server
	Answer func(context.Context, http.Header, client.Item) int
	posts  []*Post
}

func Answering(status int) func(context.Context, http.Header, client.Item) int {
	return func(context.Context, http.Header, client.Item) int { return status }
}

// NewWebhook refuses connections until it is given an answer.
func NewWebhook(t *testing.T) *Webhook {
	e := &Webhook{T: t, address: FreeAddress(t), Secret: WebhookSecret}
	t.Cleanup(func() { e.Set(nil) })
	return e
}

func (e *Webhook) URL() string { return "http://me:hush@" + e.address + "/hush?key=hush" }

// Set changes the answer. With nil, the endpoint drops its connections and refuses new ones.
func (e *Webhook) Set(answer func(context.Context, http.Header, client.Item) int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch e.Answer = answer; {
	case answer == nil && e.server != nil:
		_ = e.server.Close()
		e.server = nil
	case answer != nil && e.server == nil:
		listener, err := new(net.ListenConfig).Listen(e.T.Context(), "tcp", e.address)
		must(e.T, err)
		server := &http.Server{Handler: e}
		go func() { _ = server.Serve(listener) }()
		e.server = server
	}
}

func (e *Webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if user, password, _ := r.BasicAuth(); user != "me" || password != "hush" || r.RequestURI != "/hush?key=hush" {
		e.T.Errorf("%s came from %s:%s", r.RequestURI, user, password)
	}
	p := &Post{WebhookID: r.Header.Get("webhook-id")}
	e.mu.Lock()
	answer := e.Answer
	verifier, _ := standardwebhooks.NewWebhook(e.Secret)
	if err := verifier.Verify(body, r.Header); err != nil || r.Method != http.MethodPost || json.Unmarshal(body, &p.Item) != nil {
		e.T.Errorf("the %s of %.200s is not a signed item: %v", r.Method, body, err)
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

// Received returns the posts in the order of their arrival.
func (e *Webhook) Received() (posts []Post) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, p := range e.posts {
		posts = append(posts, *p)
	}
	return posts
}

func (e *Webhook) Jobs(keep func(Post) bool) (jobs []int) {
	for _, p := range e.Received() {
		if keep(p) {
			jobs = append(jobs, JobOf(p.Item))
		}
	}
	return jobs
}

func IsTaken(p Post) bool { return p.status/100 == 2 }

func (e *Webhook) AwaitTaken(count int) {
	e.T.Helper()
	eventually(e.T, "the endpoint has taken "+strconv.Itoa(count)+" jobs", func() bool {
		return len(slices.Compact(slices.Sorted(slices.Values(e.Jobs(IsTaken))))) >= count
	})
}

func Hanging(ctx context.Context, _ http.Header, _ client.Item) int {
	<-ctx.Done()
	return http.StatusGatewayTimeout
}
