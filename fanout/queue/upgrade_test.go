package queue_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

// storeEarlier makes the queue "work" at the start of the log, as a release of that format did.
func storeEarlier(t *testing.T, format int, request string) *pgtest.Database {
	db := pgtest.New(t)
	db.InstallFormat(format)
	trackJobs(t, db)
	db.Do(`INSERT INTO pgfeed.queues (feed, source, name, request, exclusive, idle_ttl, ack_timeout, max_attempts, max_depth, cursor, position)
		VALUES ('table', 'table', 'work', $1::text::json, false, '0', '30s', 0, 1000, $2, 0)`,
		request, readertest.Subscribe(t, changelog.New(db.Pool, changelog.Options{}), "").Cursor)
	return db
}

func upgrade(t *testing.T, db *pgtest.Database) *rig {
	return start(t, db, changelog.New(db.Pool, changelog.Options{}))
}

func TestQueueKeepsTheTableThatItsNameMeant(t *testing.T) {
	t.Parallel()
	// Format 1 stored a request as it was typed, and ended a queue over a name that had become ambiguous.
	db := storeEarlier(t, 1, `{"tables":["jobs"],"ops":["INSERT, delete"],"from":["oldest"]}`)
	db.Do(`UPDATE pgfeed.queues SET failure = '{"code":"bad_request","message":"tables: could be two","retry":false}';
		CREATE SCHEMA archive; CREATE TABLE archive.jobs (id int PRIMARY KEY)`)
	track(t, db, "archive.jobs")
	db.Do("INSERT INTO archive.jobs VALUES (1); INSERT INTO jobs VALUES (2)")
	r := upgrade(t, db)
	must(t, r.edit("", "ops=delete"))
	r.Do("INSERT INTO archive.jobs VALUES (3); DELETE FROM jobs; INSERT INTO jobs VALUES (4)")
	r.wantItems("insert 2, insert 4")
	if filter := fmt.Sprint(*r.status().Filter); filter != "map[ops:[insert] tables:[public.jobs]]" {
		t.Errorf("the filter is %s", filter)
	}
}

func TestQueueOfFormat2KeepsItsChangesItsIDsAndItsGrants(t *testing.T) {
	t.Parallel()
	db := storeEarlier(t, 2, `{"where.team":["a","\u00e9"]}`)
	role := db.As("USAGE ON SCHEMA pgfeed", "SELECT, INSERT, UPDATE, DELETE ON pgfeed.queues")
	db.Do(`UPDATE pgfeed.queues SET source = 'table/2', later_after = '{3,6}', added = 1, last_place = 1,
			later_requests = ARRAY['{"where.team":["b","\u00e9"]}', '{"where.team":["a"]}']::json[];
		INSERT INTO pgfeed.queue_items (queue, place, id, added_at, message) SELECT id, 1, 1, now(), '{"type":"trace","block_num":1,"seq":2}' FROM pgfeed.queues;
		INSERT INTO jobs SELECT n, (ARRAY['é', 'a', 'b'])[1 + n % 3] FROM generate_series(1, 10) n`)
	r := upgrade(t, db)
	items, err := r.store.Peek(t.Context(), "work", 1)
	if want := fmt.Sprintf("evt_%.16x", sha256.Sum256([]byte("type=\"trace\"\nblock_num=1\nseq=2\n"))); err != nil || items[0].EventID != want {
		t.Errorf("got %v and %v, want the id %s", items, err, want)
	}
	r.wantItems("trace 1, insert 1, insert 3, insert 5, insert 6, insert 7, insert 10")
	role.Do("DELETE FROM pgfeed.queue_filters WHERE queue = 0")
}
