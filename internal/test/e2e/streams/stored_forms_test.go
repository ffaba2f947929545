package streams_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// storedForms has a change log, cursors and queues in every form that a release stores, and what that release answered to some paths.
type storedForms struct {
	Dump    string
	Answers map[string]any
}

func TestEveryStoredFormKeepsItsMeaning(t *testing.T) {
	t.Parallel()
	folder := filepath.Join(storedFolder, "forms")
	if name := os.Getenv("PGFEED_TEST_SAVE"); name != "" {
		saveFixture(t, filepath.Join(folder, name+".json.gz"), storeForms(t))
	}
	paths, _ := filepath.Glob(filepath.Join(folder, "*.json.gz"))
	if len(paths) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, path := range paths {
		old := loadFixture[storedForms](t, path)
		s := serveDump(t, "table", old.Dump)
		// A server finds each lost position anew, with the place that follows it.
		s.AwaitQueue("lost", "has lost its position", func(q client.QueueStatus) bool { return q.Error != nil && !q.Stalled })
		for route, want := range old.Answers {
			// A snapshot that begins now has the time of the log's head, and a restore adds to the log.
			if strings.Contains(route, "from=snapshot") && !strings.Contains(route, "cursor=") {
				for _, event := range want.(object)["events"].([]any) {
					delete(event.(object), "received_at")
				}
			}
			if got := answerTo(s, route); !hasAllOf(got, want) {
				t.Errorf("%s of %s is\n%v, and was\n%v", route, path, got, want)
			}
		}
		checkStoredQueues(s)
	}
}

func answerTo(s *harness.Server, route string) (answer any) {
	_, body := s.Ask("GET", route, "", "Authorization", "Bearer "+harness.QueueToken)
	must(s.T, json.Unmarshal([]byte(body), &answer))
	return answer
}

// hasAllOf allows for members that are new, and for those that depend on the time or may be spelled anew.
func hasAllOf(got, want any) bool {
	switch want := want.(type) {
	case []any:
		list, _ := got.([]any)
		return slices.EqualFunc(list, want, hasAllOf)
	case object:
		members, _ := got.(object)
		for name, value := range want {
			if !slices.Contains([]string{"cursor", "message", "live", "oldest_age", "lag", "position", "delayed"}, name) && !hasAllOf(members[name], value) {
				return false
			}
		}
		return true
	}
	return got == want
}

func storeForms(t *testing.T) storedForms {
	db := pgtest.New(t)
	db.Do("CREATE TABLE notes (id int PRIMARY KEY, secret text)")
	harness.MustRun(t, "track", "notes", "--columns", "id", "--database-url", db.URL)
	j := harness.NewJobsIn(t, db)
	s := j.Serve()
	storeQueues(j, s)
	db.Do(`BEGIN; SET LOCAL pgfeed.context = '{"user":7}'; UPDATE jobs SET body = 'z' WHERE id < 3; DELETE FROM jobs WHERE id = 3; COMMIT`)
	db.Do("ALTER TABLE jobs ADD done bool; UPDATE jobs SET done = true WHERE id = 4")
	db.Do("INSERT INTO notes VALUES (1, 'hush')")
	db.Do("TRUNCATE notes")
	s.AwaitQueue("lost", "has lost its position", func(q client.QueueStatus) bool { return q.Error != nil && !q.Stalled })

	// Every cursor of these is kept: within a transaction, at each kind of notice, and in a snapshot with and without a filter.
	routes := []string{"/_queue", "/_queue/grouped/parked", "/_queue/grouped/items", "/_queue/changed/items", "/_queue/lost/items"}
	for _, request := range []string{
		"from=oldest&include=old,context,commits,schema,resets", "from=oldest&tables=jobs&where.body=a", "from=snapshot", "from=snapshot&tables=jobs&where.body=z",
	} {
		routes = append(routes, "/events?"+request)
		_, page := s.Get("/wax/events?" + request)
		cursors := gjson.Get(page, "events.#.cursor").Array()
		if len(cursors) < 2 {
			t.Fatalf("%s gave %s", request, page)
		}
		for _, cursor := range cursors {
			routes = append(routes, fmt.Sprintf("/events?%s&cursor=%s", request, cursor))
		}
	}
	forms := storedForms{Answers: object{}}
	for _, route := range routes {
		forms.Answers[route] = answerTo(s, route)
	}
	forms.Dump = stopAndDump(s, db)
	return forms
}

// storeQueues leaves one queue with a parked, a delayed and a blocked item, and one that has yet to reach a change of its filter.
func storeQueues(j *harness.Jobs, s *harness.Server) {
	s.Manage(201, "PUT", "/grouped?tables=jobs&ops=insert&group_by=body&backoff=1ms..5m&max_attempts=2", "")
	s.Manage(201, "PUT", "/changed?tables=jobs&ops=insert&where.body=a&max_depth=1&exclusive=true", "")
	s.Manage(201, "PUT", "/lost?tables=notes", "")
	j.AddTo("abba")
	s.AwaitDepth("grouped", 4)
	s.Manage(200, "PATCH", "/changed?where.body=c", "")

	w := s.Watch("grouped")
	defer w.Close()
	for _, attempt := range []string{"1/1", "2/1", "1/2"} {
		// The delay gives the items a known order.
		w.Send(`{"type":"nack","batch":%q,"reason":"it is bad","delay_ms":%d}`, w.Pull(1).Want(attempt), map[string]int{"1/1": 200, "2/1": 3000}[attempt])
	}
	j.AddTo("ca")
	s.AwaitDepth("grouped", 5)
}

func checkStoredQueues(s *harness.Server) {
	s.AwaitQueue("grouped", "has no delay left", func(q client.QueueStatus) bool { return q.Delayed == 0 })
	w := s.Watch("grouped")
	for _, next := range []string{"2/2 4/1 5/1", "3/1 6/1"} {
		w.Ack(w.Pull(9).Want(next))
	}

	var rows []string
	w = s.Watch("changed")
	for range 3 {
		batch := w.Pull(1).Expect("items")
		rows = append(rows, batch.Items[0].Key["id"])
		w.Ack(batch.Batch)
	}
	if !slices.Equal(rows, []string{"1", "4", "5"}) {
		s.T.Errorf("the queue whose filter was changed gave the rows %v", rows)
	}
}
