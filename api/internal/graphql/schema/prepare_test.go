package schema_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/99designs/gqlgen/graphql/introspection"

	"github.com/pgfeed/pgfeed/api/internal/graphql/schema"
	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

var must = pgtest.Must

func prepare(t *testing.T, kind, query, variables string) (*schema.Operation, error) {
	served, _ := schema.Of(kind)
	values, _ := wire.Object([]byte(variables))
	return served.Prepare(t.Context(), schema.Params{Query: query, Variables: values})
}

func numbered(count int, format string) (text string) {
	for i := range count {
		text += fmt.Sprintf(format, i, i+1)
	}
	return text
}

func onTransaction(fields string) string {
	return "subscription { transactions { ... on TransactionBlock {" + fields + "} } }"
}

func TestArgumentsBecomeTheNativeRequest(t *testing.T) {
	for _, test := range []struct {
		kind, query, variables string
		want                   params.Values
	}{
		{"memento", `subscription { stream { cursor } }`, "", params.Values{}},
		{
			"memento", `subscription($a: [String!], $n: UInt53, $c: String) { stream(accounts: $a, startBlock: $n, cursor: $c, irreversible: true, actions: null) { cursor } }`,
			`{"a": "bob", "n": 9007199254740991}`,
			params.Values{"accounts": {"bob"}, "start_block": {"9007199254740991"}, "irreversible": {"true"}},
		},
		{
			"table", `subscription { ... { s: stream(tables: "t", ops: [INSERT, DELETE], from: SNAPSHOT, afterSeq: 5000000000, generation: "g", afterTime: "2026-01-01T00:00:00Z") { cursor } } }`, "",
			params.Values{"tables": {"t"}, "ops": {"INSERT", "DELETE"}, "from": {"SNAPSHOT"}, "after_seq": {"5000000000"}, "generation": {"g"}, "after_time": {"2026-01-01T00:00:00Z"}},
		},
		{"table", `subscription { stream(where: {name: "team", values: ["null", "a"]}) { cursor } }`, "", params.Values{"where.team": {`"null"`, "a"}}},
		{
			"iota", `subscription($f: SubscriptionEventFilter) { events(filter: $f, startAfter: "d") { __typename } }`, `{"f": {"emittingModule": "0x3"}}`,
			params.Values{"types": {"event"}, "modules": {"0x3"}, "start_after": {"d"}, "progress": {"quiet"}},
		},
	} {
		operation, err := prepare(t, test.kind, test.query, test.variables)
		must(t, err)
		if !reflect.DeepEqual(operation.Request, test.want) {
			t.Errorf("%s: got %v", test.query, operation.Request)
		}
	}
}

const byFilter = `subscription($f: SubscriptionTransactionFilter) { transactions(filter: $f) { __typename } }`

var refusals = []struct{ kind, query, variables, mentions string }{
	{"iota", "{" + strings.Repeat(" ", 16<<10) + "source}", "", "16 KiB"},
	{"iota", "{" + numbered(501, "a%[1]d: source ") + "}", "", "500 nodes"},
	{"iota", "{...f0}" + numbered(60, "fragment f%[1]d on Query {...f%[2]d ...f%[2]d}") + "fragment f60 on Query {source}", "", "500 nodes"},
	{"iota", "{...f} fragment f on Query {...f}", "", "500 nodes"},
	{"iota", "{source} fragment f on Query {source}", "", "never used"},
	{"iota", onTransaction(strings.Repeat("effects { transactionBlock {", 10) + "digest" + strings.Repeat("}}", 10)), "", "20 in depth"},
	{"iota", onTransaction(strings.Repeat("effects { events { nodes { transactionBlock {", 3) + "digest" + strings.Repeat("}}}}", 3)), "", "complexity"},
	{"iota", onTransaction("effects { events { nodes { transactionBlock { bcs } } } }"), "", "complexity"},
	{"iota", onTransaction("effects { events(first: 50) { nodes { " + strings.Repeat("a", 15_000) + ": eventSeq } } }"), "", "complexity"},
	{"table", "subscription { stream { ... on Change {" + numbered(5, "a%[1]d: old b%[1]d: context ") + "} } }", "", "complexity"},
	{"memento", "subscription { stream { ... on Trace {" + numbered(10, "a%[1]d: data ") + "} } }", "", "complexity"},
	{"iota", onTransaction("effects { objectChanges(first: 50) { nodes { " + numbered(200, "a%[1]d: address ") + "} } }"), "", "complexity"},
	{"iota", onTransaction("effects { events { nodes { transactionBlock { gasInput { gasPayment(last: 50) { nodes { " +
		numbered(10, "a%[1]d: digest ") + "} } } } } } }"), "", "complexity"},
	{"iota", onTransaction("kind { ... on ProgrammableTransactionBlock { transactions(first: 50) { nodes { ... on MoveCallTransaction { arguments { " +
		numbered(50, "a%[1]d: __typename ") + "} } } } } }"), "", "complexity"},
	{"iota", onTransaction("effects { balanceChanges(first: 51) { __typename } }"), "", "limit of 50"},
	{"iota", onTransaction("effects { events(first: 51) { __typename } }"), "", "limit of 50"},
	{"iota", onTransaction("effects { events(first: 1, last: 1) { __typename } }"), "", "contradicts"},
	{"iota", onTransaction(`effects { events(after: "x") { __typename } }`), "", "after"},
	{"iota", onTransaction("... @defer { digest }"), "", "defer"},

	{"iota", `subscription { transactions(filter: {kind: GENESIS, function: "0x2"}) { __typename } }`, "", "exactly one"},
	{"iota", byFilter, `{"f": {"kind": "GENESIS", "function": "0x2"}}`, "exactly one"},
	{"iota", byFilter, `{"f": {"kind": null}}`, "exactly one"},
	{"iota", byFilter, `{"f": {}}`, "exactly one"},
	{"iota", byFilter, `{"f": {"kind": "OTHER"}}`, "variable.f.kind"},

	{"iota", "subscription { a: stream { cursor } b: stream { cursor } }", "", "one"},
	{"iota", "subscription { stream @skip(if: true) { cursor } }", "", "exactly one field"},
	{"iota", "subscription($s: Boolean = true) { stream @skip(if: $s) { cursor } }", `{"s": null}`, "cannot be run"},
	{"iota", "subscription { stream(startCheckpoint: 99999999999999999999) { cursor } }", "", "99999999999999999999"},
	{"iota", "mutation { source }", "", "mutation"},
	{"iota", "{\n source", "", "line 2"},
	{"iota", `subscription { stream(accounts: "bob") { cursor } }`, "", "accounts"},
	{"table", `subscription { stream(where: {name: "team", values: [null]}) { cursor } }`, "", "found null"},
	{"table", `subscription($v: [Value!]!) { stream(where: {name: "team", values: $v}) { cursor } }`, `{"v": ["a", null]}`, "cannot be null"},
	{"memento", "subscription { transactions { __typename } }", "", "transactions"},
	{"table", "subscription { stream { ... on Trace { seq } } }", "", "Trace"},
}

func TestRefusalsNameTheirCause(t *testing.T) {
	for _, test := range refusals {
		_, err := prepare(t, test.kind, test.query, test.variables)
		if refusal, _ := errors.AsType[*reader.Error](err); refusal == nil || !strings.Contains(refusal.Message, test.mentions) {
			t.Errorf("%.100s %s: got %v, want a refusal about %s", test.query, test.variables, err, test.mentions)
		}
	}
}

func TestIntrospectionShowsOneSource(t *testing.T) {
	marks := map[string]string{"memento": `"startBlock"`, "iota": `"Lagged"`, "table": `"localSeq"`}
	for kind := range marks {
		operation, err := prepare(t, kind, introspection.Query, "")
		must(t, err)
		answer, err := operation.Answer(t.Context())
		must(t, err)
		for other, mark := range marks {
			if strings.Contains(string(answer), mark) != (other == kind) {
				t.Errorf("the schema of %s is wrong about %s", kind, mark)
			}
		}
	}
}

// Whatever passes the checks renders JSON, and little of it.
func FuzzPrepare(f *testing.F) {
	for _, test := range refusals {
		f.Add(test.query, test.variables)
	}
	f.Add(everyField, "")
	served, _ := schema.Of("iota")
	events := iotaEvents()
	f.Fuzz(func(t *testing.T, query, variables string) {
		values, _ := wire.Object([]byte(variables))
		operation, err := served.Prepare(t.Context(), schema.Params{Query: query, Variables: values})
		for i := 0; err == nil && i < len(events); i++ {
			var data []byte
			data, err = operation.Render(events[i])
			if data != nil && !json.Valid(data) || operation.Request != nil && len(data) > 2<<20 {
				t.Errorf("rendered %d bytes: %.200s", len(data), data)
			}
		}
		if _, coded := errors.AsType[*reader.Error](err); err != nil && !coded {
			t.Errorf("%v is not fit for a client", err)
		}
	})
}
