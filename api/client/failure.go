package client

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/pgfeed/pgfeed/reader"
)

// lastingError is a failure, other than the server's [Error], that is not retried.
type lastingError struct{ error }

func (e lastingError) Unwrap() error { return e.error }

func isPassing(err error) bool {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Retry
	}
	_, lasting := errors.AsType[lastingError](err)
	return !lasting
}

// failure explains a failed handshake. Once the URL has worked, only pgfeed
// itself can refuse for good: anything else is a gateway that has lost it.
func (d *dialer) failure(response *http.Response, err error) error {
	_, misdirected := errors.AsType[*tls.CertificateVerificationError](err)
	if response != nil && response.Body != nil {
		err = refusal(response, "check the URL, and that any proxy passes WebSockets")
		_, fromPgfeed := errors.AsType[*Error](err)
		misdirected = !fromPgfeed && !isOutage(response.StatusCode)
	}
	if misdirected && !d.connected {
		return lastingError{err}
	}
	return err
}

func isOutage(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}

// refusal returns an [*Error] if a response is pgfeed's. Otherwise it describes
// the response, with the remedy for one that seems to come from the wrong server.
func refusal(response *http.Response, remedy string) error {
	const maxErrorBytes = 64 << 10
	// Gateways have codes too, so only the whole form of pgfeed's error counts.
	var body struct {
		Error
		Type  string `json:"type"`
		Retry *bool  `json:"retry"`
	}
	err := json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(&body)
	if err == nil && body.Type == "error" && body.Code != "" && body.Retry != nil {
		body.Error.Retry = *body.Retry
		return &body.Error
	}

	if location, err := response.Location(); err == nil && response.StatusCode/100 == 3 {
		// Its other parts may hold a secret.
		shown := url.URL{Scheme: location.Scheme, Host: location.Host, Path: location.Path}
		return fmt.Errorf("the server answered %q, which was not followed; if %.200s is pgfeed, use that URL", response.Status, shown.String())
	}
	if isOutage(response.StatusCode) {
		return fmt.Errorf("the server answered %q", response.Status)
	}
	return fmt.Errorf("the server answered %q and not as pgfeed does; %s", response.Status, remedy)
}

// retry repeats an attempt that fails in passing. An attempt calls working to
// start the pauses short again.
func retry(ctx context.Context, options Options, attempt func(working func()) error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 100*time.Millisecond, 10*time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := attempt(pauses.Reset)
		// A token that has expired stays so.
		if refusal, _ := errors.AsType[*Error](err); refusal != nil && refusal.Code == reader.CodeTokenExpired && options.TokenFunc == nil {
			err = backoff.Permanent(err)
		} else if err != nil && !isPassing(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0), backoff.WithNotify(options.OnRetry))
	return err
}
