package commands_test

import (
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/launch"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const (
	shopSQL = `
		CREATE TABLE outbox (id int PRIMARY KEY, kind text);
		CREATE TABLE users (id int PRIMARY KEY, name text, "Email" text, password text);
		CREATE SCHEMA tenant_1 CREATE TABLE orders (id int PRIMARY KEY, card text) CREATE TABLE scratch (id int);
		CREATE SCHEMA tenant_2 CREATE TABLE orders (id int PRIMARY KEY, card text) PARTITION BY HASH (id);
		CREATE TABLE tenant_2.part PARTITION OF tenant_2.orders FOR VALUES WITH (MODULUS 1, REMAINDER 0)`
	shopFeed = "queue-token: " + harness.QueueToken + "\nfeeds:\n  - {name: wax, source: table, public: true, database-url: '%s', %s}"
	shopKeys = `retain: 30d, tables: [outbox, {name: users, columns: [name, Email]}, tenant_*.*],
		queues: [{name: hooks, request: "tables=outbox&where.kind=a&from=oldest&backoff=1s..5m"}]`
	matches = "wax: it matches the file.\n"
)

func newShop(t *testing.T, db *pgtest.Database, keys string) harness.Config {
	db.Do(shopSQL)
	return harness.NewConfig(t, shopFeed, db.URL, keys)
}

func wantSame(t *testing.T, file harness.Config, flags ...string) {
	t.Helper()
	for _, more := range [][]string{{"--check"}, nil} {
		if output := file.Apply(append(more, flags...)...); !strings.HasSuffix(output, matches) {
			t.Errorf("apply %v has work left:\n%s", more, output)
		}
	}
}

func TestApplySaysWhatItDoesAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	file := newShop(t, db, shopKeys)
	steps := []string{
		"wax: install pgfeed's objects for table", "wax: install pgfeed's objects for queues", "wax: keep changes for 4w2d", "wax: track public.outbox.$",
		"wax: track public.users, with only its key and Email, name", "wax: track tenant_1.orders", "wax: track tenant_2.orders",
		"wax: tenant_1.scratch is passed over", "wax: make the queue hooks",
	}
	harness.WantLines(t, file.FailToApply("nothing has been changed", "--check"), steps...)
	if db.Count("SELECT count(*) FROM pg_namespace WHERE nspname = 'pgfeed'") != 0 {
		t.Fatal("the check has installed something")
	}
	harness.WantLines(t, file.Apply(), steps...)
	wantSame(t, file, "--prune")
	harness.WantLines(t, harness.MustRun(t, "doctor", "--config", file.Path), "Feed wax", "ok +file +the database matches it")

	db.Do(`CREATE TABLE more (id int PRIMARY KEY, kind text); ALTER TABLE outbox DISABLE TRIGGER ALL`)
	file.Write(shopFeed, db.URL, `wake: poll, tables: [outbox, more, {name: users, columns: name}, tenant_*.*],
		queues: [{name: hooks, request: "tables=outbox,more&where.kind=a&max_attempts=3"}]`)
	harness.MustFail(t, "pgfeed apply --check", "doctor", "--config", file.Path)
	steps = []string{
		"wax: remove the trigger that notifies", "wax: track public.more", "wax: track public.outbox again, since it is not logged",
		"wax: log only the columns id, name of public.users instead of id, name, Email, at which its clients rebuild it",
	}
	harness.WantLines(t, file.FailToApply("differ", "--check"), append(steps, "wax: change the queue hooks")...)
	harness.WantLines(t, file.Apply(), append(steps,
		"wax: in the queue hooks, change tables from public.outbox to public.more,public.outbox", "wax: in the queue hooks, remove backoff=1s..5m", "wax: in the queue hooks, add max_attempts=3")...)
	wantSame(t, file)
}

func TestApplyRemovesAndWidensOnlyWhenTold(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	file := newShop(t, db, shopKeys)
	file.Apply()
	s := file.Serve()
	s.Manage(201, "POST", "?tables=users", "")
	db.Do("INSERT INTO outbox VALUES (1, 'a')")
	s.AwaitDepth("hooks", 1)
	wantState := func(want string) {
		t.Helper()
		var got string
		must(t, db.QueryRow(t.Context(), `SELECT concat_ws(' ', count(*), max(columns::text), (SELECT count(*) FROM pgfeed.queues WHERE feed_name = 'wax')) FROM pgfeed.tracked WHERE is_wanted`).Scan(&got))
		if got != want {
			t.Errorf("the tables, columns and queues are %s, want %s", got, want)
		}
	}
	const all = "4 {id,name,Email} 2"

	for keys, flags := range map[string][]string{"tables: [users], queues: []": nil, "tables: ['*.*'], queues: [hooks]": {"--prune"}, "wake: auto": {"--prune"}} {
		file.Write(shopFeed, db.URL, keys)
		wantSame(t, file, flags...)
		wantState(all)
	}
	harness.WantLines(t, harness.MustRun(t, "doctor", "--config", file.Path), "ok +retain +a change is kept for 4w2d")

	file.Write(shopFeed, db.URL, "tables: [users, outbx], queues: []")
	file.FailToApply("there is no table outbx", "--prune")
	file.Write(shopFeed, db.URL, "tables: [users, outbox, tennant_*.*]")
	file.FailToApply("tennant_*.* matches no table", "--prune")
	file.Write(shopFeed, db.URL, "tables: [users], queues: [hooks]")
	file.FailToApply("the queue hooks needs the table public.outbox", "--prune")
	file.Write(strings.Replace(shopFeed, "wax", "renamed", 1), db.URL, "queues: [{name: hooks, request: tables=outbox}]")
	file.FailToApply("the feed wax, which the file lacks, has a queue hooks too", "--check")
	file.Write(shopFeed, db.URL, "tables: [users], queues: []")
	harness.WantLines(t, file.Apply(), "wax: the queue hooks is not in the file, and stays")
	file.FailToApply("delete the queue hooks, with its items (1)", "--prune", "--check")
	wantState(all)
	file.Apply("--prune")
	wantState("1 {id,name,Email} 1")
	file.Write(shopFeed, db.URL, "tables: [{name: users, all-columns: true}]")
	file.Apply()
	wantState("1 1")
}

func TestBroaderEntryShowsNoMoreColumns(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	file := newShop(t, db, "tables: ['*.*', tenant_1.orders, {name: '*.orders', columns: id}, {name: tenant_2.orders, columns: card}]")
	misspelled := harness.NewConfig(t, shopFeed, db.URL, "tables: ['*', {name: usres, columns: name}]")
	if output := misspelled.FailToApply("there is no table usres"); strings.Contains(output, "track public.users") {
		t.Errorf("a pattern has tracked all columns:\n%s", output)
	}
	harness.WantLines(t, file.Apply(), "wax: track tenant_1.orders, with only its key and id", "wax: track tenant_2.orders, with only its key and card")
	db.Do("ALTER TABLE outbox RENAME TO sent")
	for keys, mentions := range map[string]string{
		"tables: [{name: '*.orders', columns: id}, {name: tenant_*.*, columns: card}]": "two entries give it different columns",
		"tables: [{name: users, columns: mail}]":                                       "it has no column mail",
		"tables: [tenant_2.part]":                                                      "it is a partition",
		"queues: [absent]":                                                             "it does not exist; give it a request",
		"queues: [{name: a, request: tabels=users}]":                                   "queue a: ",
		"tables: [users]}\n  - {name: other, source: table, tables: [sent], database-url: '" + db.URL + "'": "have one database",
	} {
		file.Write(shopFeed, db.URL, keys)
		file.FailToApply(mentions)
	}
	file.Write(shopFeed, db.URL, "tables: [{name: tenant_1.*, columns: id}, {name: tenant_1.o*, columns: card}, {name: tenant_1.orders, columns: id}]")
	wantSame(t, file)
	file.Write(shopFeed, db.URL, "tables: [outbox, users, '*.orders']")
	wantSame(t, file, "--prune")
}

func TestApplyRunsFromSeveralDeploymentsAtOnce(t *testing.T) {
	t.Parallel()
	db := pgtest.Alone(t, "max_slot_wal_keep_size=1GB")
	file := newShop(t, db, "capture: wal, "+shopKeys)
	var commands []*launch.Process
	for range 4 {
		commands = append(commands, harness.Background(t, harness.Pgfeed(t, "apply", "--config", file.Path)))
	}
	var printed []string
	for _, command := range commands {
		if err := command.Wait(pgtest.Context(t)); err != nil {
			t.Errorf("%v: %s", err, command.Output())
		}
		printed = append(printed, command.Output())
	}
	outputs := strings.Join(printed, "")
	if strings.Count(outputs, "make the queue") != 1 || strings.Count(outputs, "move the capture from triggers to wal") != 1 || strings.Count(outputs, matches) != 3 {
		t.Errorf("one should have done the work:\n%s", outputs)
	}

	// No server reads the slot meanwhile, and each change must still fall under the filter of its time.
	db.Do("INSERT INTO outbox VALUES (1, 'a'), (2, 'b')")
	file.Write(shopFeed, db.URL, `queues: [{name: hooks, request: "tables=outbox&where.kind=b"}]`)
	file.Apply()
	db.Do("INSERT INTO outbox VALUES (3, 'a'), (4, 'b')")
	file.Write(shopFeed, db.URL, "capture: triggers")
	harness.WantLines(t, file.Apply(), "wax: move the capture from wal to triggers")
	s := file.Serve()
	s.AwaitDepth("hooks", 2)
	if items := s.Manage(200, "POST", "/hooks/pull", `{"max":10}`); !strings.Contains(items, `{"id":"1"}`) || !strings.Contains(items, `{"id":"4"}`) {
		t.Errorf("the queue has %s", items)
	}
}

func TestDoctorComparesTheFileAsTheServersRole(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	file, role := newShop(t, db, shopKeys), db.As()
	file.Apply()
	harness.MustRun(t, "grant", role.Config().ConnConfig.User, "--source", "table", "--database-url", db.URL)
	file.Write(shopFeed, role.URL, shopKeys)
	harness.WantLines(t, harness.MustRun(t, "doctor", "--config", file.Path), "ok +file")
}
