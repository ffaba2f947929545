package commands_test

import (
	"fmt"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestTrackTakesASchemaAndListsItsTables(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do(harness.ShopSQL + "; CREATE TABLE heap (id int); CREATE TABLE users (id int PRIMARY KEY, name text, secret text)")
	command := func(args ...string) []string { return append(args, "--database-url", db.URL) }
	harness.MustRun(t, command("track", "users", "--columns", "name")...)
	harness.WantLines(t, harness.MustRun(t, command("track", "--schema", "PUBLIC")...),
		"Tracking public.docs", "Tracking public.notes", "Skipped public.heap: it has no primary key", "public.users is tracked already")
	harness.MustFail(t, "does not exist", command("track", "--schema", "nothing")...)
	harness.MustFail(t, "--schema or --list", command("track")...)

	s := harness.Serve(t, "table", db.URL, append(harness.WithQueues, "--public")...)
	s.Manage(400, "PUT", "/whole?include=commits", "")
	s.Manage(201, "PUT", "/told?include=resets", "")
	docs, notes := s.Socket("/stream?tables=docs"), s.Socket("/stream?tables=notes")
	docs.Expect("subscribed")
	notes.Expect("subscribed")
	harness.MustRun(t, command("reset", "docs")...)
	db.Do("INSERT INTO notes VALUES (1, 1); ALTER TABLE users DISABLE TRIGGER USER")
	if lost := docs.Expect("error"); lost.Table != "public.docs" || notes.Expect("change").Table != "public.notes" {
		t.Errorf("the error is %+v", lost)
	}
	harness.WantLines(t, harness.MustRun(t, command("track", "--list")...),
		"public.docs +all +logged +20.*pgfeed reset", "public.notes +all +logged +none", "public.users +id,name +not logged, because its trigger")
	s.AwaitDepth("told", 3)
	s.AwaitMetric(0, "pgfeed_table_logged", `table="public.users"`)
}

func TestTableCommandsReachLiveClients(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do(harness.ShopSQL + "; ALTER TABLE docs ADD secret text DEFAULT 'hush'")
	command := func(args ...string) []string { return append(args, "--database-url", db.URL) }
	harness.MustFail(t, "pgfeed track", command("reset")...)
	harness.MustRun(t, command("migrate", "--source", "table", "--wake", "wal")...)
	harness.MustFail(t, "does not exist", command("track", "nothing", "docs", "--columns", "ID, revision,")...)
	if db.Count("SELECT count(*) FROM pg_trigger WHERE tgname = 'pgfeed_notify'") != 0 {
		t.Error("track has brought NOTIFY back")
	}
	s := harness.Serve(t, "table", db.URL, "--public", "--poll-interval", "20ms")

	for i, forget := range [][]string{{"reset"}, {"untrack", "docs"}} {
		client := s.Socket("/stream?tables=docs")
		client.Expect("subscribed")
		db.Do("INSERT INTO docs VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET revision = 2, secret = 'new'")
		if change := client.Expect("change"); string(change.Data) != fmt.Sprintf(`{"id":1,"revision":%d}`, i+1) || change.Generation != s.Status().Generation {
			t.Errorf("the change is %+v", change)
		}
		harness.MustRun(t, command(forget...)...)
		if refusal := client.Expect("error"); refusal.Code != "generation_changed" {
			t.Errorf("after %s, got %+v", forget, refusal)
		}
	}
	harness.MustFail(t, "not tracked", command("untrack", "notes")...)
}
