package iotasim

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/mr-tron/base58"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
)

// Select returns what a subscription should receive from a checkpoint on. The
// filters must be spelled in full, with one value to each element.
func Select(chain []Transaction, filters url.Values, from int64) []ledger.Entry {
	// passes is true if the filter is missing, or one of its values names one of the facts.
	passes := func(filter string, facts ...string) bool {
		return filters[filter] == nil || slices.ContainsFunc(filters[filter], func(value string) bool {
			return slices.ContainsFunc(facts, func(fact string) bool {
				return fact == value || strings.HasPrefix(fact, value+"::") || strings.HasPrefix(fact, value+"<")
			})
		})
	}
	eventPasses := func(e Event) bool {
		for name, values := range filters {
			if path, isWhere := strings.CutPrefix(name, "where."); isWhere && !slices.Contains(values, e.Values[path]) {
				return false
			}
		}
		return passes("modules", e.Package+"::"+e.Module) && passes("event_types", e.Type)
	}

	var entries []ledger.Entry
	for _, t := range chain {
		var calls []string
		for _, call := range t.Calls {
			calls = append(calls, call.Package+"::"+call.Module+"::"+call.Function)
		}
		kinds := map[int16][]string{1: {"programmable"}, 3: {"system", "consensus_commit_prologue_v1"}, 6: {"system", "end_of_epoch"}}[t.Kind]
		if t.Checkpoint < from || !passes("senders", t.Sender) || !passes("recipients", t.Recipients...) ||
			!passes("addresses", append([]string{t.Sender}, t.Recipients...)...) ||
			!passes("functions", calls...) || !passes("kinds", kinds...) || !passes("objects", slices.Concat(t.Taken, t.Changed, t.Removed)...) {
			continue
		}
		digest := base58.Encode(t.Digest)
		if passes("types", "transaction") && (passes("modules") && passes("event_types") || slices.ContainsFunc(t.Events, eventPasses)) {
			entries = append(entries, ledger.Entry{Block: t.Checkpoint, Seq: t.Seq, ID: digest})
		}
		for i, e := range t.Events {
			if passes("types", "event") && eventPasses(e) {
				entries = append(entries, ledger.Entry{Block: t.Checkpoint, Seq: t.Seq, Part: int64(i + 1), ID: fmt.Sprint(digest, " ", e.Type)})
			}
		}
	}
	return entries
}
