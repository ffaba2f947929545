package forward

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestRetryAfterHoldsEverythingOnlyOnceAnUntriedItemGetsItInATrial(t *testing.T) {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "500")
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer endpoint.Close()
	destination, err := Open(endpoint.URL, Settings{})
	pgtest.Must(t, err)

	options := Options{Timeout: pgtest.Patience, Concurrency: 1, Logger: pgtest.Logger(t), Metrics: prometheus.NewRegistry()}
	w := &watcher{forwarder: newForwarder(destination, options)}
	before, _ := w.breaker.take()
	fail := func(permit permit, seq int, wantHeld bool) {
		t.Helper()
		item := client.Item{Event: client.Event{JSON: fmt.Appendf(nil, `{"seq":%d}`, seq)}}
		if got := w.deliver(t.Context(), permit, item); got.usesAttempt || got.delay != 500*time.Second {
			t.Errorf("the item ended as %+v", got)
		}
		if _, wait := w.breaker.take(); (wait > longestTrialPause) != wantHeld {
			t.Errorf("after item %d, the next may go in %s", seq, wait)
		}
	}
	fail(before, 1, false)
	fail(before, 2, false)
	trial, err := w.breaker.await(t.Context())
	pgtest.Must(t, err)
	fail(trial, 1, false)
	fail(trial, 3, true)
}
