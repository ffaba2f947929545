package forward

import (
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestMain(m *testing.M) { pgtest.MainWith(m, 10) }

// verdict names the outcome of a send.
func verdict(err error) string {
	switch {
	case err == nil:
		return "delivered"
	case failureOf(err).rejected:
		return "rejected"
	}
	return "unavailable"
}

func open(t *testing.T, url string, settings Settings) Destination {
	t.Helper()
	destination, err := Open(url, settings)
	pgtest.Must(t, err)
	t.Cleanup(destination.Close)
	return destination
}

// wantOutcome also checks that the reason mentions its cause. Every secret in these tests has "hush" in it.
func wantOutcome(t *testing.T, err error, want, mentions string) {
	t.Helper()
	if verdict(err) != want || err != nil && (!strings.Contains(err.Error(), mentions) || strings.Contains(err.Error(), "hush")) {
		t.Errorf("the send was %s (%v); want %s, with a mention of %q and of no secret", verdict(err), err, want, mentions)
	}
}
