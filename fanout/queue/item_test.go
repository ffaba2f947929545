package queue

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
	"github.com/pgfeed/pgfeed/reader/indexer"
	"github.com/pgfeed/pgfeed/reader/iotaindexer"
	"github.com/pgfeed/pgfeed/reader/memento"
)

func idOf(feed string, source reader.Source, event *driver.Event) string {
	return spellEventID(eventID(feed, source.(driver.Source), event))
}

func eventOf(eventType string, cursor reader.Cursor, value any, data string) *driver.Event {
	return driver.NewEvent(eventType, cursor, value, nil, []byte(data))
}

var noon = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

func change(op, key string, receivedAt time.Time, old string) *driver.Event {
	return eventOf("change", reader.Cursor{Detail: old}, &changelog.Change{
		Table: "public.jobs", Op: op, Key: fmt.Appendf(nil, `{"id":%q}`, key), Generation: "g", LocalSeq: 7, ReceivedAt: receivedAt, Old: []byte(old),
	}, "{}")
}

func reset(generation string, final int64) *driver.Event {
	return eventOf("reset", reader.Cursor{Final: final}, changelog.Loss{Table: "public.jobs", Generation: generation}, "")
}

func schemaChange(detail string, final int64) *driver.Event {
	return eventOf("schema", reader.Cursor{Place: reader.EndOf(7), Final: final, Detail: detail}, changelog.Schema{Table: "public.jobs"}, "")
}

func trace(block, seq, final int64) *driver.Event {
	return eventOf("trace", reader.Cursor{Place: reader.Place{Block: block, Seq: seq}, Final: final}, &memento.Trace{BlockNum: block, Seq: seq}, fmt.Sprint(final))
}

func row(data string, final int64) *driver.Event {
	return eventOf("row", reader.Cursor{Final: final}, &indexer.Row{Table: "public.logs", BlockNum: 1}, data)
}

var transaction = &iotaindexer.Transaction{Checkpoint: 1, Seq: 2, Digest: "d"}

func moveEvent(seq int64) *driver.Event {
	return eventOf("event", reader.Cursor{}, &iotaindexer.Event{Transaction: transaction, Seq: seq}, "{}")
}

var (
	ofTables  = changelog.New(nil, changelog.Options{})
	ofMemento = memento.New(nil, memento.Options{})
	ofIndexer = indexer.New(nil, &indexer.Config{}, indexer.Options{})
	ofIOTA    = iotaindexer.New(nil, iotaindexer.Options{})
)

func TestEventIDFollowsTheEventAlone(t *testing.T) {
	seen := map[string]*driver.Event{}
	// The entries of an inner list are one event.
	for source, events := range map[reader.Source][][]*driver.Event{
		ofTables: {
			{change("update", "1", noon, ""), change("update", "1", noon, "{}")},
			{change("update", "1", noon.Add(time.Microsecond), "")},
			{change("insert", "1", noon, "")},
			{change("snapshot", "1", noon, "")},
			{change("snapshot", "2", noon, "")},
			{reset("g", 1), reset("g", 2)},
			{reset("h", 1)},
			{schemaChange("noon", 7), schemaChange("noon", 90)},
			{schemaChange("later", 7)},
		},
		ofMemento: {{trace(1, 23, 1), trace(1, 23, 2)}, {trace(12, 3, 1)}},
		ofIndexer: {{row(`{"amount":70}`, 1), row(`{"amount":70}`, 2)}, {row(`{"amount":999}`, 1)}},
		ofIOTA: {
			{eventOf("transaction", reader.Cursor{}, transaction, "{}"), eventOf("transaction", reader.Cursor{Final: 9}, transaction, "{}")},
			{moveEvent(0)},
			{moveEvent(1)},
		},
	} {
		for _, same := range events {
			id := idOf("wax", source, same[0])
			if other := seen[id]; other != nil {
				t.Errorf("%+v has the id of %+v", same[0].Value, other.Value)
			}
			seen[id] = same[0]
			if last := same[len(same)-1]; idOf("wax", source, last) != id {
				t.Errorf("%s has another id than %s", last.JSON, same[0].JSON)
			}
			if idOf("telos", source, same[0]) == id {
				t.Errorf("%+v has the same id in another feed", same[0].Value)
			}
		}
	}
}

// Receivers store ids, so no release may spell them otherwise.
func TestEventIDKeepsItsSpelling(t *testing.T) {
	for _, test := range []struct {
		source reader.Source
		event  *driver.Event
		hashed string
	}{
		{ofTables, change("update", "1", noon, ""), `type="change"|table="public.jobs"|op="update"|key={"id":"1"}|generation="g"|local_seq=7|received_at="2026-01-31T12:00:00.000000Z"|`},
		{ofTables, reset("g", 1), `type="reset"|table="public.jobs"|generation="g"|`},
		{ofTables, schemaChange("noon", 7), `type="schema"|table="public.jobs"|7 9223372036854775807 0 noon`},
		{ofMemento, trace(1, 23, 1), `type="trace"|block_num=1|seq=23|`},
		{ofIndexer, row(`{"a":1}`, 1), `type="row"|block_num=1|seq=0|table="public.logs"|{"a":1}`},
		{ofIOTA, moveEvent(3), `type="event"|checkpoint=1|tx_seq=2|event_seq=3|digest="d"|`},
	} {
		want := fmt.Sprintf("evt_%.16x", sha256.Sum256([]byte(strings.ReplaceAll(`feed="wax"|`+test.hashed, "|", "\n"))))
		if got := idOf("wax", test.source, test.event); got != want {
			t.Errorf("%s has the id %s, want %s", test.hashed, got, want)
		}
	}
}
