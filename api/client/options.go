package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// A server with nothing to say sends "progress" every 5 s, or with progress=quiet every 25 s.
const defaultSilence, quietSilence = 30 * time.Second, time.Minute

// Options configure a stream, or a call about queues. A zero takes the default.
type Options struct {
	// Request adds to the URL's query string. It may be far longer than a URL.
	// An empty list is refused, but a nil one counts as missing, and so filters nothing.
	Request url.Values
	// Add and Remove are for [UpdateQueue]. They have values for lists that the queue's filter has.
	Add, Remove url.Values
	// Cursor resumes after an earlier event, and wins over any other start.
	Cursor string
	// Token is sent as a bearer token.
	Token string
	// TokenFunc, if set, supplies the token for each connection and each call, in place of Token. With it,
	// a stream outlasts its tokens. Its error is retried, unless it is an [*Error] without Retry.
	TokenFunc func(ctx context.Context) (string, error)
	// MaxBytes, unless it is 0, is about the most that the items of one batch take up together. The first may have any size.
	MaxBytes int
	// SilenceTimeout gives up a connection on which nothing arrives: 30 s, or 60 s with progress=quiet.
	SilenceTimeout time.Duration
	// OnRetry, if set, learns of each failure that will be followed by another
	// attempt. While a queue is stalled, [Watch] tells it why once a minute.
	OnRetry func(err error, pause time.Duration)
	// HTTPClient makes the handshake. It defaults to net/http's. No redirect is
	// followed that would change the method, or take the token to another server.
	HTTPClient *http.Client
}
