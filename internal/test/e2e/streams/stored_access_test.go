package streams_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// storedAccess has the forms that came with format 3: a hidden column, a queue with a condition and an
// edited list, and cursors that are sealed by a grant and by a rule. DumpOfWAL is the same after a switch of capture.
type storedAccess struct {
	Dump, DumpOfWAL string
	OfGrant, OfRule string
}

const storedRules = `
feeds:
  - name: wax
    jwt-secret: ` + harness.SigningSecret + `
    access: [{table: jobs, where: body IN (SELECT body FROM crews WHERE member = :sub)}]`

func serveRules(t *testing.T, db *pgtest.Database) *harness.Server {
	return harness.Serve(t, "table", db.URL, append(harness.WithQueues, "--retain", "36500d", "--token", "plain", "--config", harness.NewConfig(t, storedRules).Path)...)
}

func pageFor(s *harness.Server, token, query string) gjson.Result {
	_, page := s.Ask("GET", "/events?tables=jobs&"+query, "", "Authorization", "Bearer "+token)
	return gjson.Parse(page)
}

func storedTokens(t *testing.T) (granted, ruled string) {
	return harness.SignClaims(t, object{"pgfeed": []object{{"where.body": []string{"a"}}}}), harness.SignClaims(t, object{"sub": "ann"})
}

func storeAccess(t *testing.T) (now storedAccess) {
	db := pgtest.Alone(t, "max_slot_wal_keep_size=1GB")
	db.Do("CREATE TABLE jobs (id int PRIMARY KEY, body text, pin text); CREATE TABLE crews (member text, body text, PRIMARY KEY (member, body)); INSERT INTO crews VALUES ('ann', 'b')")
	harness.Track(t, db, "jobs", "crews")
	db.Do("INSERT INTO jobs VALUES (1, 'a', 'hush')")
	harness.MustRun(t, "track", "jobs", "--columns", "body", "--database-url", db.URL)
	s := serveRules(t, db)
	granted, ruled := storedTokens(t)
	now.OfGrant, now.OfRule = pageFor(s, granted, "").Get("cursor").Str, pageFor(s, ruled, "").Get("cursor").Str
	s.Manage(201, "PUT", "/edited", `{"tables":"jobs","where":"id <> 4","where.body":"a","columns":"body","max_depth":1}`)
	db.Do("INSERT INTO jobs VALUES (2, 'a'), (3, 'b'), (4, 'a'), (5, 'a')")
	s.Manage(200, "PATCH", "/edited", `{"add":{"where.body":["b"]},"remove":{"where.body":["a"]}}`)
	db.Do("INSERT INTO jobs VALUES (6, 'a'), (7, 'b')")
	s.AwaitDepth("edited", 1)
	pageFor(s, "plain", "")
	now.Dump = stopAndDump(s, db)
	harness.MustRun(t, "migrate", "--source", "table", "--capture", "wal", "--database-url", db.URL)
	s = serveRules(t, db)
	db.Do("INSERT INTO jobs VALUES (8, 'c')")
	pageFor(s, "plain", "")
	now.DumpOfWAL = stopAndDump(s, db)
	return now
}

func TestStoredAccessKeepsItsMeaning(t *testing.T) {
	t.Parallel()
	folder := filepath.Join(storedFolder, "access")
	if name := os.Getenv("PGFEED_TEST_SAVE"); name != "" {
		saveFixture(t, filepath.Join(folder, name+".json.gz"), storeAccess(t))
	}
	paths, _ := filepath.Glob(filepath.Join(folder, "*.json.gz"))
	if len(paths) == 0 {
		t.Fatal("there is no fixture")
	}
	restore := func(db *pgtest.Database, dump string) *harness.Server {
		db.Do(dump)
		harness.MustRun(t, "migrate", "--source", "table", "--database-url", db.URL)
		return serveRules(t, db)
	}
	wantIDs := func(page gjson.Result, want string) {
		t.Helper()
		if got := page.Get("events.#.data.id").Raw; got != want || page.Get("events.#.data.pin").Raw != "[]" {
			t.Errorf("the page is %s, want %s", page.Raw, want)
		}
	}
	for _, path := range paths {
		old := loadFixture[storedAccess](t, path)
		s := restore(pgtest.New(t), old.Dump)
		granted, ruled := storedTokens(t)
		wantIDs(pageFor(s, granted, "cursor="+old.OfGrant), "[2,4,5,6]")
		wantIDs(pageFor(s, ruled, "cursor="+old.OfRule), "[3,7]")
		w := s.Watch("edited")
		for _, want := range []string{"2", "5", "7"} {
			batch := w.Pull(1).Expect("items")
			if w.Ack(batch.Batch); batch.Items[0].Key["id"] != want {
				t.Errorf("the queue gives %v, want %s", batch.Items[0].Key, want)
			}
		}

		// The slot stays behind, which is a loss. What the log had is still there, and it goes on.
		db := pgtest.Alone(t, "max_slot_wal_keep_size=1GB")
		s = restore(db, old.DumpOfWAL)
		pageFor(s, "plain", "")
		db.Do("INSERT INTO public.jobs VALUES (9, 'c')")
		wantIDs(pageFor(s, "plain", "from=oldest&include=resets"), "[1,2,3,4,5,6,7,8,9]")
	}
}
