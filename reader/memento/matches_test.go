package memento_test

import (
	"net/url"
	"slices"
	"testing"

	"github.com/tidwall/gjson"

	sim "github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader"
)

func TestTraceListsTheActionsThatMatch(t *testing.T) {
	t.Parallel()
	c := newChain(t)
	must(t, c.Commit(t.Context(), sim.Block{sim.Call("market", "buy")}))
	tail := readertest.Tail(c.source, true)
	start, err := tail.Start(t.Context())
	must(t, err)
	// A transfer has three receipts.
	trace := sim.Transfer("alice", "bob", "1 WAX", "first")
	trace.Actions = slices.Concat(trace.Actions, sim.Transfer("alice", "carol", "2 WAX", "second").Actions)
	must(t, c.Commit(t.Context(), sim.Block{trace}))
	live := readertest.ReadAll(t, tail, start.End)

	for request, want := range map[string]string{"accounts=alice": "[1,4]", "accounts=carol": "[5]", "accounts=alice&where.memo=second": "[4]"} {
		request += "&include=matches&cursor=" + start.End.String()
		values, err := url.ParseQuery(request)
		must(t, err)
		opened, err := readertest.OpenReader(c.source, reader.Request(values))
		must(t, err)
		presented, _, _ := opened.Matcher().Present(start.End, start.End, slices.Clone(live))
		_, err = opened.Start(t.Context())
		must(t, err)
		batch, err := opened.Read(t.Context(), start.End, 1<<20)
		must(t, err)
		own := batch.Events
		if gjson.GetBytes(own[0].JSON, "matches").Raw != want || gjson.GetBytes(presented[0].JSON, "matches").Raw != want {
			t.Errorf("%s gets %.100s by itself and %.100s from a tail, want the matches %s", request, own[0].JSON, presented[0].JSON, want)
		}
	}
}
