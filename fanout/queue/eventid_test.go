package queue

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/pgfeed/pgfeed/reader"
)

func change(op, key, receivedAt, more string) string {
	return fmt.Sprintf(`{%s"type":"change","table":"public.jobs","op":%q,"key":{"id":%q},"generation":"g","local_seq":7,"received_at":%q}`, more, op, key, receivedAt)
}

func schemaChange(detail string, final int64) string {
	cursor := reader.Cursor{Place: reader.EndOf(7), Source: 't', Final: final, Detail: detail}
	return fmt.Sprintf(`{"type":"schema","table":"public.jobs","columns":[],"cursor":%q}`, cursor)
}

func TestEventIDFollowsTheEventAlone(t *testing.T) {
	// The items of a row are one event.
	events := [][]string{
		{change("update", "1", "noon", `"id":1,"attempt":1,"cursor":"a",`), change("update", "1", "noon", `"id":9,"attempt":2,"group":"x","old":{},"cursor":"b",`)},
		{change("update", "1", "after a failover", "")},
		{change("insert", "1", "noon", "")},
		{change("snapshot", "1", "noon", "")},
		{change("snapshot", "2", "noon", "")},
		{`{"type":"reset","table":"public.jobs","generation":"g","cursor":"a"}`, `{"type":"reset","table":"public.jobs","generation":"g","cursor":"b"}`},
		{`{"type":"reset","table":"public.jobs","generation":"h","cursor":"a"}`},
		{schemaChange("noon", 7), schemaChange("noon", 90)},
		{schemaChange("later", 7)},
		{`{"type":"trace","block_num":1,"seq":23,"data":{"seq":1},"cursor":"a"}`, `{"type":"trace","block_num":1,"seq":23,"data":{"seq":2},"cursor":"b"}`},
		{`{"type":"trace","block_num":12,"seq":3}`},
		{`{"type":"row","block_num":1,"seq":0,"data":{"amount":70},"cursor":"a"}`, `{"type":"row","block_num":1,"seq":0,"data":{"amount":70},"cursor":"b"}`},
		{`{"type":"row","block_num":1,"seq":0,"data":{"amount":999}}`},
		{`{"type":"transaction","checkpoint":1,"tx_seq":2,"digest":"d","cursor":"a"}`, `{"type":"transaction","checkpoint":1,"tx_seq":2,"digest":"d","cursor":"b"}`},
		{`{"type":"event","checkpoint":1,"tx_seq":2,"event_seq":0,"digest":"d"}`},
		{`{"type":"event","checkpoint":1,"tx_seq":2,"event_seq":1,"digest":"d"}`},
	}
	seen := map[string]string{}
	for _, items := range events {
		id := string(eventID("wax", []byte(items[0])))
		if other, taken := seen[id]; taken {
			t.Errorf("%s has the id of %s", items[0], other)
		}
		seen[id] = items[0]
		if last := items[len(items)-1]; string(eventID("wax", []byte(last))) != id {
			t.Errorf("%s has another id than %s", last, items[0])
		}
		if string(eventID("telos", []byte(items[0]))) == id {
			t.Errorf("%s has the same id in another feed", items[0])
		}
	}
}

// Receivers store ids, so no release may spell them otherwise.
func TestEventIDKeepsItsSpelling(t *testing.T) {
	for item, hashed := range map[string]string{
		change("update", "1", "noon", ""):         "type=\"change\"\ntable=\"public.jobs\"\nop=\"update\"\nkey={\"id\":\"1\"}\ngeneration=\"g\"\nlocal_seq=7\nreceived_at=\"noon\"\n",
		`{"seq":23,"type":"trace","block_num":1}`: "type=\"trace\"\nblock_num=1\nseq=23\n",
		`{"type":"row","seq":0,"data":{"a":1}}`:   "type=\"row\"\nseq=0\n{\"a\":1}",
		schemaChange("noon", 7):                   "type=\"schema\"\ntable=\"public.jobs\"\n7 9223372036854775807 0 noon",
	} {
		var stored Item
		stored.setEventID(eventID("wax", []byte(item)))
		if want := fmt.Sprintf("evt_%.16x", sha256.Sum256([]byte("feed=\"wax\"\n"+hashed))); stored.EventID != want {
			t.Errorf("%s has the id %s, want %s", item, stored.EventID, want)
		}
	}
}
