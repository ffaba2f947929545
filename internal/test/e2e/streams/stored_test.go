package streams_test

import (
	"compress/gzip"
	"encoding/json"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// stored is what users of one release had: a database with a queue in it, and a cursor.
type stored struct {
	Source, Dump string
	// Cursor resumes after the first Read of the Events.
	Cursor string
	Read   int
	Events []ledger.Entry
	// Early is a cursor from before the last steps, and so on a chain above the final block. Held is what its client had.
	Early string
	Held  []ledger.Entry
}

const storedFolder = "../testdata/stored"

// The files are never changed. When a format changes, PGFEED_TEST_SAVE=NAME adds the new one's.
func TestWhatEarlierReleasesStoredStillOpens(t *testing.T) {
	t.Parallel()
	if name := os.Getenv("PGFEED_TEST_SAVE"); name != "" {
		for source := range harness.Worlds {
			saveFixture(t, filepath.Join(storedFolder, name+"-"+source+".json.gz"), store(t, source))
		}
	}
	paths, _ := filepath.Glob(filepath.Join(storedFolder, "*.json.gz"))
	if len(paths) < len(harness.Worlds) {
		t.Fatalf("there are only %v", paths)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			old := loadFixture[stored](t, path)
			s := serveDump(t, old.Source, old.Dump)
			harness.Follow(s, harness.DialWebSocket, "cursor="+old.Cursor).AwaitEntries(old.Events[old.Read:])
			if old.Early != "" {
				f := &harness.Follower{T: t, Dial: harness.DialWebSocket, Bases: []string{s.Base()}, Request: url.Values{}, Ledger: ledger.Ledger{Cursor: old.Early, Entries: old.Held}}
				f.Start(0).AwaitEntries(old.Events)
			}

			// The queue was full, so it has both items and a cursor to go on from.
			drained := s.Drain("work", len(old.Events))
			must(t, drained.Differs(old.Events))
		})
	}
}

func serveDump(t *testing.T, source, dump string) *harness.Server {
	db := pgtest.New(t)
	db.Do(dump)
	// The indexers' files ask this table what is pruned, and earlier releases did without.
	db.Do("CREATE TABLE IF NOT EXISTS public.pruning AS SELECT 0 AS oldest")
	harness.MustRun(t, "migrate", "--source", source, "--database-url", db.URL)
	return harness.Serve(t, source, db.URL, append(harness.WithQueues, "--public", "--retain", "36500d")...)
}

func loadFixture[T any](t *testing.T, path string) (old T) {
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	text, err := gzip.NewReader(file)
	must(t, err)
	must(t, json.NewDecoder(text).Decode(&old))
	return old
}

func store(t *testing.T, source string) stored {
	db := pgtest.New(t)
	w := harness.Worlds[source](t, db, rand.New(rand.NewPCG(1, 1)))
	harness.TakeSteps(w, 4)
	w.Settle()
	harness.TakeSteps(w, 3)
	harness.MustRun(t, "migrate", "--source", source, "--database-url", db.URL)
	s := harness.Serve(t, source, db.URL, append(harness.WithQueues, "--public")...)
	client := harness.Follow(s, harness.DialWebSocket, "from=oldest").AwaitLive()
	client.Stop()
	early := client.Held()
	harness.TakeSteps(w, 8)
	w.Settle()
	s.Manage(201, "PUT", "/work?from=oldest&max_depth=3", "")
	s.AwaitDepth("work", 3)

	now := stored{Source: source, Read: 2, Events: w.WholeSubscription().Events(), Early: early.Cursor, Held: early.Entries}
	harness.Follow(s, harness.DialWebSocket, "from=oldest").AwaitEntries(now.Events)
	_, page := s.Get("/wax/events?from=oldest&limit=2")
	must(t, json.Unmarshal([]byte(page), &struct{ Cursor *string }{&now.Cursor}))
	now.Dump = stopAndDump(s, db)
	return now
}

func stopAndDump(s *harness.Server, db *pgtest.Database) string {
	must(s.T, s.End(syscall.SIGTERM))
	dump, err := exec.CommandContext(s.T.Context(), pgtest.Program(s.T, "pg_dump"), "--inserts", "--no-owner", db.URL).Output()
	must(s.T, err)
	// Lines that begin with a backslash are for psql.
	return regexp.MustCompile(`(?m)^\\.*$`).ReplaceAllString(string(dump), "")
}

func saveFixture(t *testing.T, path string, fixture any) {
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	must(t, err)
	defer file.Close()
	text := gzip.NewWriter(file)
	must(t, json.NewEncoder(text).Encode(fixture))
	must(t, text.Close())
}
