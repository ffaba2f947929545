package schema_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"

	"github.com/pgfeed/pgfeed/api/internal/graphql/schema"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
	"github.com/pgfeed/pgfeed/reader/memento"
)

// stored would change if it were decoded, or encoded again.
const stored = `{"z": 12345678901234567890.10, "a": "<\u0000>", "z": 1e400}`

func render(t *testing.T, kind, query string, events ...*driver.Event) (results []string) {
	t.Helper()
	operation, err := prepare(t, kind, query, "")
	must(t, err)
	for _, event := range events {
		data, err := operation.Render(event)
		must(t, err)
		if data != nil {
			results = append(results, gjson.GetBytes(data, "*").Raw)
		}
	}
	return results
}

func same(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func eventOf(eventType string, value any, data string) *driver.Event {
	return driver.NewEvent(eventType, reader.Cursor{}, value, nil, []byte(data))
}

func TestMementoMessages(t *testing.T) {
	const far = 1<<53 - 1
	same(t, render(t, "memento", `subscription { stream { __typename
		... on Subscribed { head final generation } ... on Progress { head final live }
		... on Fork { blockNum } ... on Trace { blockNum seq data malformed } } }`,
		driver.NewSubscribed(reader.Cursor{}, reader.Progress{Head: -1, Final: -1}, "g"),
		eventOf("trace", &memento.Trace{BlockNum: 1 << 32, Seq: far}, stored),
		driver.NewFork(reader.Cursor{Place: reader.EndOf(1 << 32)}, false),
		driver.NewProgress(reader.Cursor{}, reader.Progress{Head: far, Final: 7, Live: true})),
		`{"__typename":"Subscribed","head":-1,"final":-1,"generation":"g"}`,
		`{"__typename":"Trace","blockNum":4294967296,"seq":9007199254740991,"data":`+stored+`,"malformed":false}`,
		`{"__typename":"Fork","blockNum":4294967297}`,
		`{"__typename":"Progress","head":9007199254740991,"final":7,"live":true}`)
}

func TestTableMessages(t *testing.T) {
	update := changelog.Change{Table: "public.t", Op: "update", Key: []byte(`{"id":"1"}`), Generation: "g", LocalSeq: 1 << 40, ReceivedAt: time.UnixMicro(1_000_001)}
	deletion := update
	deletion.Op = "delete"
	const common = `{"table":"public.t","key":{"id":"1"},"generation":"g","localSeq":1099511627776,"receivedAt":"1970-01-01T00:00:01.000001Z",`
	same(t, render(t, "table", `subscription { stream { ... on Change { table key generation localSeq receivedAt op data } } }`,
		eventOf("change", &update, stored), eventOf("change", &deletion, "null")),
		common+`"op":"UPDATE","data":`+stored+`}`, common+`"op":"DELETE","data":null}`)
}

// iotaEvents are a user's transaction with 60 events, the first of those, and
// a failed system transaction whose checkpoint is pruned.
func iotaEvents() []*driver.Event {
	user := &iotaindexer.Transaction{
		Checkpoint: 1 << 33, CheckpointDigest: "C", Epoch: 4, Seq: 1 << 34, Digest: "D", Sender: "0x0a", Kind: "programmable",
		Succeeded: true, Time: time.UnixMilli(1120), BCS: []byte("tx"), EffectsBCS: []byte("fx"),
	}
	for seq := range int64(60) {
		user.Events = append(user.Events, &iotaindexer.Event{
			Transaction: user, Seq: seq, Package: "0x03", Module: "m", Type: "0x03::m::T<u8>", Sender: user.Sender, BCS: []byte("ev"),
		})
	}
	system := &iotaindexer.Transaction{Epoch: -1, Digest: "S", Sender: "0x00", Kind: "end_of_epoch", Time: time.Unix(2, 0)}
	return []*driver.Event{eventOf("transaction", user, "{}"), eventOf("event", user.Events[0], "{}"), eventOf("transaction", system, "{}")}
}

const everyField = `subscription { stream {
	... on TransactionBlock { digest txSeq kindName sender { address } bcs indexedOnNode effects {
		status timestamp effectsBcs: bcs checkpoint { sequenceNumber digest } epoch { epochId } transactionBlock { digest }
		events(first: 1) { nodes { ...event } } } }
	...event } }
	fragment event on Event {
		eventSeq transactionBlock { digest } sendingModule { name package { address } } sender { address } timestamp type { repr } contents: bcs }`

func TestIOTAMessages(t *testing.T) {
	const event = `{"eventSeq":0,"transactionBlock":{"digest":"D"},"sendingModule":{"name":"m","package":{"address":"0x03"}},` +
		`"sender":{"address":"0x0a"},"timestamp":"1970-01-01T00:00:01.120Z","type":{"repr":"0x03::m::T<u8>"},"contents":"ZXY="}`
	same(t, render(t, "iota", everyField, iotaEvents()...),
		`{"digest":"D","txSeq":17179869184,"kindName":"PROGRAMMABLE","sender":{"address":"0x0a"},"bcs":"dHg=","indexedOnNode":true,"effects":{`+
			`"status":"SUCCESS","timestamp":"1970-01-01T00:00:01.120Z","effectsBcs":"Zng=","checkpoint":{"sequenceNumber":8589934592,"digest":"C"},`+
			`"epoch":{"epochId":4},"transactionBlock":{"digest":"D"},"events":{"nodes":[`+event+`]}}}`,
		event,
		`{"digest":"S","txSeq":0,"kindName":"END_OF_EPOCH","sender":null,"bcs":"","indexedOnNode":true,"effects":{`+
			`"status":"FAILURE","timestamp":"1970-01-01T00:00:02Z","effectsBcs":"","checkpoint":{"sequenceNumber":0,"digest":null},`+
			`"epoch":null,"transactionBlock":{"digest":"S"},"events":{"nodes":[]}}}`)
}

func TestPagesOfEvents(t *testing.T) {
	for arguments, want := range map[string]string{
		`first: null`:               `[20,false,true,"0","19"]`,
		`first: 50`:                 `[50,false,true,"0","49"]`,
		`first: 50, after: "49"`:    `[10,true,false,"50","59"]`,
		`last: 2`:                   `[2,true,false,"58","59"]`,
		`last: 5, before: "3"`:      `[3,false,true,"0","2"]`,
		`after: "70"`:               `[0,true,false,null,null]`,
		`after: "30", before: "10"`: `[0,true,true,null,null]`,
	} {
		result := render(t, "iota", onTransaction(fmt.Sprintf(
			`bcs effects { bcs events(%s) { edges { cursor node { bcs } } pageInfo { hasPreviousPage hasNextPage startCursor endCursor } } }`,
			arguments)), iotaEvents()[0])
		got := gjson.Get(result[0], "effects.events.[edges.#,pageInfo.hasPreviousPage,pageInfo.hasNextPage,pageInfo.startCursor,pageInfo.endCursor]").Raw
		if got != want {
			t.Errorf("%s: got %s, want %s", arguments, got, want)
		}
	}
}

func TestOperationsOfOneShapeShareTheirResults(t *testing.T) {
	served, _ := schema.Of("memento")
	fork := driver.NewFork(reader.Cursor{}, false)
	renderWith := func(skip bool) []byte {
		const query = `subscription($skip: Boolean!) { stream { __typename cursor @skip(if: $skip) } }`
		operation, err := served.Prepare(t.Context(), schema.Params{Query: query, Variables: map[string]any{"skip": skip}})
		must(t, err)
		data, err := operation.Render(fork)
		must(t, err)
		return data
	}
	first, second, other := renderWith(true), renderWith(true), renderWith(false)
	if &first[0] != &second[0] {
		t.Error("the same operation ran twice for one event")
	}
	if strings.Contains(string(first), "cursor") || !strings.Contains(string(other), "cursor") {
		t.Errorf("other variables gave %s and %s", first, other)
	}
}

// GraphQL refuses an operation that selects two fields of one name and different types, even on different messages.
func TestFieldsOfOneNameCanBeSelectedTogether(t *testing.T) {
	for _, kind := range []string{"memento", "iota", "table"} {
		var sources []*ast.Source
		for _, name := range []string{"types/common", "types/" + kind} {
			text, err := os.ReadFile(name + ".graphqls")
			must(t, err)
			sources = append(sources, &ast.Source{Name: name, Input: string(text)})
		}
		types := map[string]string{}
		for _, message := range gqlparser.MustLoadSchema(sources...).PossibleTypes["Message"] {
			for _, field := range message.Fields {
				// IOTA's own server has these two types, and its clients depend on them.
				if other, found := types[field.Name]; found && other != field.Type.String() && field.Name != "bcs" {
					t.Errorf("%s.%s is %s, and elsewhere %s", message.Name, field.Name, field.Type, other)
				}
				types[field.Name] = field.Type.String()
			}
		}
	}
}
