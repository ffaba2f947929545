// Package webhook posts items to a URL.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
)

const (
	longestRetryAfter = 10 * time.Minute
	maxBatch          = 10_000
	// maxAnswerBytes bounds an answer's head, and how much of its body is read to keep the connection.
	maxAnswerBytes = 64 << 10
)

// Kind has the schemes http and https.
var Kind = destination.Kind{Name: "webhooks", Flags: []string{"secret", "header", "batch"}, Open: open}

type webhook struct {
	url *url.URL
	// header has what every request has.
	header  http.Header
	limits  destination.Limits
	isArray bool
	signers []*standardwebhooks.Webhook
	// transport is used without a client, which would follow redirects and quote the URL.
	transport *http.Transport
}

func open(scheme, rest string, settings destination.Settings) (destination.Destination, error) {
	address, err := url.Parse(scheme + "://" + rest)
	// The parser's errors quote the URL. A password with such a character in it ends the host early.
	if err != nil || address.Hostname() == "" || strings.Contains(address.Fragment, "@") {
		return nil, errors.New("the destination is not a valid URL; check its host and port, and percent-encode any / ? # % or space in its password")
	}
	if port := address.Port(); port != "" {
		if err := destination.CheckPort(port); err != nil {
			return nil, err
		}
	}
	if settings.TLS != nil && address.Scheme != "https" {
		return nil, errors.New("the flags for TLS need a destination that begins with https://")
	}
	if settings.Batch > maxBatch {
		return nil, fmt.Errorf("--batch must be at most %d", maxBatch)
	}
	w := &webhook{
		url: address, isArray: settings.Batch > 0, transport: http.DefaultTransport.(*http.Transport).Clone(),
		limits: destination.Limits{Sends: cmp.Or(settings.Concurrency, 32), Batch: max(1, settings.Batch), IsAtomic: true},
	}
	password, _ := address.User.Password()
	if w.header, err = headerOf(settings.Headers, cmp.Or(settings.User, address.User.Username()), cmp.Or(settings.Password, password)); err != nil {
		return nil, err
	}
	address.User = nil
	w.transport.DialContext = dialWebhook(w.transport.DialContext)
	// The forwarder's concurrency bounds the connections.
	w.transport.MaxIdleConns, w.transport.MaxIdleConnsPerHost = 0, 1<<16
	w.transport.TLSClientConfig, w.transport.MaxResponseHeaderBytes = settings.TLS.Clone(), maxAnswerBytes
	// All requests share one HTTP/2 connection, so a dead one must be noticed.
	w.transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 10 * time.Second}
	for _, secret := range settings.Secrets {
		encoded, hasPrefix := strings.CutPrefix(strings.TrimSpace(secret), "whsec_")
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
		if !hasPrefix || err != nil || len(key) == 0 {
			return nil, errors.New(`--secret must be whsec_ and then Base64; make one with: echo "whsec_$(openssl rand -base64 32)"`)
		}
		signer, _ := standardwebhooks.NewWebhookRaw(key) // It refuses only an empty key.
		w.signers = append(w.signers, signer)
	}
	return w, nil
}

func (w *webhook) String() string { return w.url.Scheme + "://" + w.url.Host }

func (w *webhook) Close() { w.transport.CloseIdleConnections() }

func (w *webhook) Limits() destination.Limits { return w.limits }

func (w *webhook) Send(ctx context.Context, messages []destination.Message) []error {
	if !w.isArray {
		return []error{w.send(ctx, messages[0])}
	}
	bodies, ids := make([][]byte, len(messages)), sha256.New()
	for i, message := range messages {
		bodies[i] = message.Body
		_, _ = io.WriteString(ids, message.ID) // A hash takes anything.
	}
	// Only the very same items have this id again, so a receiver that drops duplicates by it loses none.
	array := destination.Message{ID: fmt.Sprintf("batch_%.16x", ids.Sum(nil)), Body: slices.Concat([]byte("["), bytes.Join(bodies, []byte(",")), []byte("]"))}
	return destination.All(messages, w.send(ctx, array))
}

func (w *webhook) send(ctx context.Context, message destination.Message) error {
	now, header := time.Now(), maps.Clone(w.header)
	header["Webhook-Id"], header["Webhook-Timestamp"] = []string{message.ID}, []string{strconv.FormatInt(now.Unix(), 10)}
	signatures := make([]string, len(w.signers))
	for i, signer := range w.signers {
		signatures[i], _ = signer.Sign(message.ID, now, message.Body) // HMAC cannot fail.
	}
	if len(signatures) > 0 {
		header["Webhook-Signature"] = []string{strings.Join(signatures, " ")}
	}
	status, answer, err := w.post(ctx, header, message.Body)
	if err != nil || status/100 == 2 {
		return err
	}
	return &destination.Failure{IsRejected: !saysUnavailable(status), Reason: describe(status), RetryAfter: parseRetryAfter(answer)}
}

func (w *webhook) post(ctx context.Context, header http.Header, body []byte) (status int, answer http.Header, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var conn atomic.Pointer[net.Conn]
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { conn.Store(nil) },
		GotConn: func(got httptrace.GotConnInfo) { conn.Store(&got.Conn) },
	})
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "", bytes.NewReader(body)) // Only a URL could be wrong.
	request.URL, request.Header, request.Host = w.url, header, header.Get("Host")
	response, err := w.transport.RoundTrip(request)
	if err != nil && conn.Load() == nil {
		return 0, nil, destination.Unreachable("cannot connect: %v", err)
	}
	if err != nil {
		if alert := tlsAlert(*conn.Load()); alert != nil {
			return 0, nil, destination.Unreachable("cannot connect: %v", alert)
		}
		// What net/http quotes is the endpoint's own text, which may echo the request.
		cause, _, _ := strings.Cut(err.Error(), `"`)
		return 0, nil, destination.Rejected("no answer: %s", strings.TrimRight(cause, ": "))
	}
	// The status is the answer, so a body that stalls costs its connection and not the timeout.
	if response.ContentLength != 0 {
		defer time.AfterFunc(time.Second, cancel).Stop()
		_, _ = io.CopyN(io.Discard, response.Body, maxAnswerBytes)
	}
	_ = response.Body.Close()
	return response.StatusCode, response.Header, nil
}

func saysUnavailable(status int) bool {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusGone, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return status/100 == 3
}

// describe uses nothing of the answer but its number, since the rest may echo a secret.
func describe(status int) string {
	text := strings.TrimSpace(fmt.Sprintf("the webhook answered %d %s", status, http.StatusText(status)))
	if status/100 == 3 {
		return text + ", and redirects are not followed"
	}
	return text
}

// parseRetryAfter measures a date by the endpoint's own clock, if the answer shows that.
func parseRetryAfter(answer http.Header) time.Duration {
	text := answer.Get("Retry-After")
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil {
		at, err := http.ParseTime(text)
		if err != nil {
			return 0
		}
		now, err := http.ParseTime(answer.Get("Date"))
		if err != nil {
			now = time.Now()
		}
		seconds = at.Sub(now).Seconds()
	}
	if seconds > 0 {
		return time.Duration(min(seconds, longestRetryAfter.Seconds()) * float64(time.Second))
	}
	return 0
}
