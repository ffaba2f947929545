package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination/destinationtest"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestRetryAfterIsReadAndBounded(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-5": 0, "NaN": 0, "7": 7 * time.Second, "1.5": 1500 * time.Millisecond, "99999999999999999999": longestRetryAfter,
		"Mon, 01 Jan 2001 00:01:30 GMT": 90 * time.Second, "Sun, 31 Dec 2000 00:00:00 GMT": 0, "Fri, 31 Dec 9999 00:00:00 GMT": longestRetryAfter,
	} {
		if got := parseRetryAfter(http.Header{"Retry-After": {text}, "Date": {"Mon, 01 Jan 2001 00:00:00 GMT"}}); got != want {
			t.Errorf("%q got %s, want %s", text, got, want)
		}
	}
}

func TestWebhookFollowsNoRedirectAndRepeatsNoAnswer(t *testing.T) {
	for answer, mentions := range map[string]string{
		"HTTP/1.1 307 hush\r\nLocation: /hush\r\nContent-Length: 0\r\n\r\n":  "redirects are not followed",
		"HTTP/1.1 302 hush\r\nLocation: %hush\r\nContent-Length: 0\r\n\r\n":  "302 Found",
		"HTTP/1.1 500 hush\r\nContent-Length: 4\r\n\r\nhush":                 "500 Internal Server Error",
		"HTTP/1.1 500 hush\r\nContent-Length: 400\r\n\r\nhush, and it stops": "500 Internal Server Error",
		"POST /hush?hush HTTP/1.1\r\n\r\n":                                   "malformed",
		"HTTP/1.1 200 OK\r\nhush\r\n\r\n":                                    "malformed",
	} {
		var requests atomic.Int64
		endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			conn, _, _ := http.NewResponseController(w).Hijack()
			t.Cleanup(func() { _ = conn.Close() })
			_, _ = fmt.Fprint(conn, answer)
		}))
		t.Cleanup(endpoint.Close)
		to := destinationtest.Open(t, Kind, "http://me:hush@"+endpoint.Listener.Addr().String()+"/hush?hush", destination.Settings{})
		failed, _ := errors.AsType[*destination.Failure](to.Send(pgtest.Context(t), destination.Message{ID: "a", Body: []byte("{}")}))
		if failed == nil || !strings.Contains(failed.Reason, mentions) || strings.Contains(failed.Reason, "hush") || requests.Load() != 1 {
			t.Errorf("%q got %v in %d requests, want a mention of %q and of no secret", answer, failed, requests.Load(), mentions)
		}
	}
}

func TestWebhookOutcomes(t *testing.T) {
	message := destination.Message{ID: "a", Body: []byte("{}")}
	serve := func(t *testing.T, handler http.HandlerFunc) destinationtest.One {
		endpoint := httptest.NewServer(handler)
		t.Cleanup(endpoint.Close)
		return destinationtest.Open(t, Kind, endpoint.URL+"/hush", destination.Settings{})
	}
	for want, statuses := range map[string][]int{
		"delivered":   {200, 202, 204},
		"unavailable": {301, 302, 307, 308, 401, 403, 404, 410, 429, 502, 503, 504},
		"rejected":    {400, 402, 405, 408, 409, 413, 422, 500, 501, 505, 599},
	} {
		for _, status := range statuses {
			t.Run(fmt.Sprint(status, " is ", want), func(t *testing.T) {
				err := serve(t, func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Retry-After", "7")
					w.WriteHeader(status)
				}).Send(pgtest.Context(t), message)
				destinationtest.Want(t, err, want, fmt.Sprint(status))
				if err != nil && destination.FailureOf(err).RetryAfter != 7*time.Second {
					t.Error("Retry-After is lost")
				}
			})
		}
	}
	t.Run("a dropped connection is rejected", func(t *testing.T) {
		to := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		destinationtest.Want(t, to.Send(pgtest.Context(t), message), "rejected", "no answer")
	})
	t.Run("an answer that comes before the request's end counts", func(t *testing.T) {
		to := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = fmt.Fprint(conn, "HTTP/1.1 401 Unauthorized\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
			_ = conn.Close()
		})
		for range 20 {
			destinationtest.Want(t, to.Send(pgtest.Context(t), destination.Message{ID: "a", Body: make([]byte, 4<<20)}), "unavailable", "401")
		}
	})
	t.Run("a timeout is rejected", func(t *testing.T) {
		ctx, timeOut := context.WithCancelCause(pgtest.Context(t))
		defer timeOut(nil)
		to := serve(t, func(http.ResponseWriter, *http.Request) {
			timeOut(context.DeadlineExceeded)
			<-t.Context().Done()
		})
		destinationtest.Want(t, to.Send(ctx, message), "rejected", "no answer")
	})
	t.Run("a refused connection is unavailable", func(t *testing.T) {
		endpoint := httptest.NewServer(nil)
		endpoint.Close()
		destinationtest.Want(t, destinationtest.Open(t, Kind, endpoint.URL+"/hush", destination.Settings{}).Send(pgtest.Context(t), message), "unavailable", "cannot connect")
	})
	t.Run("a handshake that times out is unavailable", func(t *testing.T) {
		endpoint := httptest.NewUnstartedServer(nil)
		defer endpoint.Close()
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		destinationtest.Want(t, destinationtest.Open(t, Kind, "https://"+endpoint.Listener.Addr().String(), destination.Settings{}).Send(ctx, message), "unavailable", "cannot connect")
	})
	for _, isHTTP2 := range []bool{false, true} {
		t.Run(fmt.Sprint("a request that is dropped over TLS is rejected/HTTP2=", isHTTP2), func(t *testing.T) {
			endpoint := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Webhook-Id") == message.ID {
					panic(http.ErrAbortHandler)
				}
			}))
			endpoint.EnableHTTP2 = isHTTP2
			endpoint.StartTLS()
			defer endpoint.Close()
			to := destinationtest.Open(t, Kind, endpoint.URL, destination.Settings{TLS: endpoint.Client().Transport.(*http.Transport).TLSClientConfig})
			destinationtest.Want(t, to.Send(pgtest.Context(t), message), "rejected", "no answer")
			destinationtest.Want(t, to.Send(pgtest.Context(t), destination.Message{ID: "b"}), "delivered", "")
		})
		t.Run(fmt.Sprint("a refused client certificate is unavailable/HTTP2=", isHTTP2), func(t *testing.T) {
			endpoint := httptest.NewUnstartedServer(nil)
			endpoint.TLS, endpoint.EnableHTTP2 = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, isHTTP2
			endpoint.Config.ErrorLog = log.New(io.Discard, "", 0)
			endpoint.StartTLS()
			defer endpoint.Close()
			to := destinationtest.Open(t, Kind, endpoint.URL, destination.Settings{TLS: endpoint.Client().Transport.(*http.Transport).TLSClientConfig})
			// The refusal races with the request, and more so with a large one.
			for i := range 40 {
				destinationtest.Want(t, to.Send(pgtest.Context(t), destination.Message{ID: "a", Body: make([]byte, 100<<(i%14))}), "unavailable", "cannot connect")
			}
		})
	}
}

func TestBatchIsOneSignedArrayWithTheGivenHeaders(t *testing.T) {
	secret := "whsec_" + strings.Repeat("A", 32)
	verifier, err := standardwebhooks.NewWebhook(secret)
	pgtest.Must(t, err)
	requests := make(chan string, 3)
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if err := verifier.Verify(body, r.Header); err != nil {
			t.Error(err)
		}
		if got := fmt.Sprint(r.Host, r.Header["X-Tag"], r.Header["Authorization"], r.Header["User-Agent"]); got != "inner[a b: c] [Bearer hush] [shop]" {
			t.Errorf("the headers are %s", got)
		}
		requests <- r.Header.Get("Webhook-Id") + " " + string(body)
		w.WriteHeader(422)
	}))
	defer endpoint.Close()
	to := destinationtest.Open(t, Kind, endpoint.URL, destination.Settings{
		Batch: 5, Secrets: []string{secret}, Headers: []string{"x-tag:a", " X-Tag : b: c \r\n\r\nauthorization: Bearer hush\r\n", "Host: inner", "User-Agent: shop"},
	})
	messages := []destination.Message{{ID: "a", Body: []byte(`{"id":1}`)}, {ID: "b", Body: []byte(`{"id":2}`)}}
	for _, count := range []int{2, 2, 1} {
		destinationtest.Want(t, to.Destination.Send(pgtest.Context(t), messages[:count])[count-1], "rejected", "422")
	}
	first, again, fewer := <-requests, <-requests, <-requests
	if first != again || !strings.HasSuffix(first, ` [{"id":1},{"id":2}]`) || !strings.HasSuffix(fewer, ` [{"id":1}]`) || fewer[:38] == first[:38] {
		t.Errorf("the requests were %s, %s and %s", first, again, fewer)
	}
}
