package queue_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/fanout/queue"
)

func TestFilterHoldsTheTextNull(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(`tables=jobs&where.team="null"`)
	// Values are found by their digests, so earlier releases' spelling must stay.
	if r.Count("SELECT count(*) FROM pgfeed.queue_filters WHERE value = 'null'") != 1 {
		t.Error("the text null is not stored bare")
	}
	if shown := (*r.status().Filter)["where.team"]; !slices.Equal(shown, []string{`"null"`}) {
		t.Errorf("the status has %q, which a request cannot repeat", shown)
	}
	for name, change := range map[string]queue.Change{
		"set": {Set: request("where.team=null")}, "add": {Add: request("where.team=a,NULL")}, "remove": {Remove: request("where.team=null")},
	} {
		if err := r.store.Change(t.Context(), "work", change); err == nil || !strings.Contains(err.Error(), "NULL matches nothing") {
			t.Errorf("%s got %v", name, err)
		}
	}

	r.Do("INSERT INTO jobs VALUES (1, 'null'), (2, NULL), (3, 'a')")
	must(t, r.edit("where.team=a", ""))
	r.update("ops=insert")
	r.Do("INSERT INTO jobs VALUES (4, 'null'), (5, 'a')")
	must(t, r.edit("", `where.team="null"`))
	r.Do("INSERT INTO jobs VALUES (6, 'null'), (7, 'a')")
	r.wantItems("insert 1, insert 4, insert 5, insert 7")
}
