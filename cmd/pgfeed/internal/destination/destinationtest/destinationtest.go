// Package destinationtest has what the tests of all destinations share.
package destinationtest

import (
	"context"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
)

// One sends a message at a time.
type One struct{ destination.Destination }

// Send returns the message's result.
func (o One) Send(ctx context.Context, message destination.Message) error {
	return o.Destination.Send(ctx, []destination.Message{message})[0]
}

// Open returns a destination that is closed when the test ends.
func Open(t *testing.T, kind destination.Kind, url string, settings destination.Settings) One {
	t.Helper()
	scheme, rest, _ := strings.Cut(url, "://")
	to, err := kind.Open(scheme, rest, settings)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(to.Close)
	return One{to}
}

// Want checks the outcome of a send, and that its reason mentions the cause. Every secret in these tests has "hush" in it.
func Want(t *testing.T, err error, want, mentions string) {
	t.Helper()
	got := "unavailable"
	if err == nil {
		got = "delivered"
	} else if destination.FailureOf(err).IsRejected {
		got = "rejected"
	}
	if got != want || err != nil && (!strings.Contains(err.Error(), mentions) || strings.Contains(err.Error(), "hush")) {
		t.Errorf("the send was %s (%v); want %s, with a mention of %q and of no secret", got, err, want, mentions)
	}
}
