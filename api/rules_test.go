package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgfeed/pgfeed/api"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

var signing = api.Options{JWTSecrets: []string{harness.SigningSecret}}

const projectsSQL = `
	CREATE TABLE users (id text PRIMARY KEY, active bool, visits int);
	CREATE TABLE members (user_id text, project_id int, PRIMARY KEY (user_id, project_id));
	CREATE TABLE tasks (id int PRIMARY KEY, project_id int, owner text, private bool, title text, budget int);
	CREATE TABLE notices (id int PRIMARY KEY, readers text[]);
	CREATE TABLE payroll (id int PRIMARY KEY);
	INSERT INTO users VALUES ('ann', true), ('bob', true), ('cat', true)`

var projectRules = []fanout.Rule{
	{Table: "tasks", When: ":app_metadata.role = 'admin'", Allow: []string{"history", "old"}},
	{
		Table: "tasks", When: "EXISTS (SELECT FROM users WHERE id = :sub AND active)", Columns: []string{"project_id", "title"},
		Where: "project_id IN (SELECT project_id FROM members WHERE user_id = :sub) AND (NOT private OR owner = :sub)",
	},
	{Table: "notices", Where: ":sub = ANY(readers)"},
}

func serveProjects(t *testing.T, options harness.Options, list ...fanout.Rule) (*pgtest.Database, *harness.Server) {
	db := pgtest.New(t)
	db.Do(projectsSQL)
	harness.Track(t, db, "users", "members", "tasks", "notices", "payroll")
	var err error
	options.API = signing
	options.Hub.Access, err = fanout.ParseRules(list)
	must(t, err)
	return db, harness.ServeInProcess(t, "table", db, options)
}

func signIn(s *harness.Server, user string) *harness.Shared {
	return s.Shared(harness.SignClaims(s.T, object{"sub": user}))
}

func task(id, project int) string {
	return fmt.Sprintf("INSERT INTO tasks VALUES (%d, %d, 'ann', false, 't%[1]d', 99);", id, project)
}

var tasks, presentTasks = object{"tables": "tasks"}, object{"tables": "tasks", "from": "snapshot"}

func TestAccessFollowsMembership(t *testing.T) {
	t.Parallel()
	db, s := serveProjects(t, harness.Options{}, projectRules...)
	db.Do("INSERT INTO members VALUES ('ann', 1), ('bob', 1);" + task(1, 1) + task(2, 2) + "INSERT INTO tasks VALUES (3, 1, 'ann', true, 't3', 99)")
	ann, bob := signIn(s, "ann"), signIn(s, "bob")
	ann.Subscribe("a", presentTasks)
	bob.Subscribe("a", presentTasks)
	bob.Subscribe("notices", object{"tables": "notices"})
	ann.Want("a", "snapshot {project_id:1,title:t1}", "snapshot {project_id:1,title:t3}")
	bob.Want("a", "snapshot {project_id:1,title:t1}")

	db.Do("UPDATE users SET visits = 1; INSERT INTO members VALUES ('cat', 1);" + task(4, 1))
	db.Do(task(5, 1) + "DELETE FROM members WHERE user_id = 'bob'; INSERT INTO notices VALUES (1, '{bob}'), (2, '{ann}')")
	bob.Want("a", "insert {project_id:1,title:t4}", "generation_changed")
	bob.Want("notices", "insert {id:1,readers:[bob]}")
	ann.Want("a", "insert {project_id:1,title:t4}", "insert {project_id:1,title:t5}")

	bob.Subscribe("a", presentTasks)
	bob.Want("a")
	db.Do("INSERT INTO members VALUES ('bob', 2)")
	bob.Want("a", "generation_changed")
	bob.Subscribe("a", presentTasks)
	bob.Want("a", "snapshot {project_id:2,title:t2}")

	db.Do("UPDATE users SET active = false WHERE id = 'bob'")
	bob.Want("a", "generation_changed")
	if answer := bob.Ask("a", tasks); answer.Get("code").Str != "forbidden" {
		t.Errorf("a user who is not active gets %s", answer.Raw)
	}
	db.Do("UPDATE users SET active = true WHERE id = 'bob'")
	bob.Subscribe("a", tasks)
	ann.Want("a")
	db.Do("TRUNCATE members")
	ann.Want("a", "generation_changed")
}

func TestRulesDecideTablesColumnsAndHistory(t *testing.T) {
	t.Parallel()
	var log harness.Log
	db, s := serveProjects(t, harness.Options{Log: &log}, append(projectRules, fanout.Rule{Table: "members", Where: "project_id = :sub"})...)
	db.Do("INSERT INTO members VALUES ('ann', 1); INSERT INTO notices VALUES (1, '{ann}'), (2, '{}');" + task(1, 1) + task(2, 2))
	ann := signIn(s, "ann")
	for want, request := range map[string]object{
		`read \"payroll\"`: {"tables": "payroll"}, `read \"nothing\"`: {"tables": "tasks,nothing"},
		`needs \"history\"`: {"tables": "tasks", "from": "oldest"}, "not among the columns": {"tables": "tasks", "where": "budget > 1"},
		"cannot be applied to this token": {"tables": "members"},
	} {
		if answer := ann.Ask("a", request); answer.Get("code").Str != "forbidden" || !strings.Contains(answer.Raw, want) || strings.Contains(answer.Raw, "project_id") {
			t.Errorf("%v gets %s, want %s", request, answer.Raw, want)
		}
	}
	if !strings.Contains(log.String(), "access rule 4, for public.members, cannot be applied") {
		t.Errorf("the log does not say why:\n%s", log.String())
	}

	ann.Subscribe("both", object{"tables": "tasks,notices", "from": "snapshot"})
	ann.Want("both", "snapshot {id:1,readers:[ann]}", "snapshot {project_id:1,title:t1}")
	db.Do(task(3, 2) + task(4, 1) + "UPDATE notices SET readers = '{bob,ann}'")
	ann.Want("both", "insert {project_id:1,title:t4}", "update {id:1,readers:[bob,ann]}", "insert {id:2,readers:[bob,ann]}")

	admin := s.Shared(harness.SignClaims(t, object{"app_metadata": object{"role": "admin"}}))
	admin.Subscribe("a", object{"tables": "tasks", "from": "oldest", "columns": "budget", "where": "id < 3"})
	admin.Want("a", "insert {budget:99}", "insert {budget:99}")

	// A token with the claim pgfeed has its grants, and nothing by the rules.
	granted := s.Shared(harness.SignClaims(t, object{"sub": "ann", "pgfeed": []object{}}))
	if answer := granted.Ask("a", tasks); answer.Get("code").Str != "forbidden" {
		t.Errorf("a token without grants gets %s", answer.Raw)
	}
	token := "Bearer " + harness.SignClaims(t, object{"sub": "ann"})
	if status, page := s.Ask("GET", "/events?tables=tasks&from=snapshot", "", "Authorization", token); status != 200 || strings.Count(page, `"title"`) != 2 || strings.Contains(page, "budget") {
		t.Errorf("a page is %d %s", status, page)
	}
	if status, body := s.Ask("GET", "/status", "", "Authorization", token); status != 200 {
		t.Errorf("the status is %d %s", status, body)
	}
}

func TestCursorDoesNotReachOverATimeWithoutAccess(t *testing.T) {
	t.Parallel()
	db, s := serveProjects(t, harness.Options{}, projectRules...)
	db.Do("INSERT INTO members VALUES ('ann', 1), ('bob', 1)")
	ann, bob := signIn(s, "ann"), signIn(s, "bob")
	before, anns := bob.Subscribe("a", tasks), ann.Subscribe("a", tasks)
	db.Do("DELETE FROM members WHERE user_id = 'bob'")
	bob.Want("a", "generation_changed")
	db.Do(task(1, 1))
	// A client can put its own seal on any later position.
	meanwhile, err := reader.ParseCursor(ann.Sync("a")[0].Get("cursor").Str)
	must(t, err)
	_, seal, _ := strings.Cut(before, ".")
	meanwhile.Seal = "." + seal
	db.Do(task(2, 1) + "DELETE FROM tasks")
	db.Do("INSERT INTO members VALUES ('bob', 1)")

	for _, cursor := range []string{before, meanwhile.String()} {
		if answer := bob.Ask("a", object{"tables": "tasks", "cursor": cursor}); answer.Get("code").Str != "generation_changed" {
			bob.Want("a", "generation_changed")
		}
	}
	ann.Subscribe("b", object{"tables": "tasks", "cursor": anns, "ops": "insert"})
	ann.Want("b", "insert {project_id:1,title:t1}", "insert {project_id:1,title:t2}")
}

func TestNothingOfALargeTransactionThatRemovesAMemberArrives(t *testing.T) {
	t.Parallel()
	db, s := serveProjects(t, harness.Options{}, projectRules...)
	db.Do("INSERT INTO members VALUES ('ann', 1), ('bob', 1)")
	ann, bob := signIn(s, "ann"), signIn(s, "bob")
	ann.Subscribe("a", object{"tables": "tasks", "where": "title = 'last'"})
	bob.Subscribe("a", tasks)
	bob.Want("a")
	db.Do(`INSERT INTO tasks SELECT n, 1, 'ann', false, CASE WHEN n % 20000 = 1 THEN 'last' ELSE repeat('x', 200) END FROM generate_series(1, 40000) n;
		DELETE FROM members WHERE user_id = 'bob'`)
	bob.Want("a", "generation_changed")
	ann.Want("a", "insert {project_id:1,title:last}", "insert {project_id:1,title:last}")
}

func TestNestedSubqueriesAndListsInClaims(t *testing.T) {
	t.Parallel()
	db, s := serveProjects(t, harness.Options{},
		fanout.Rule{Table: "users", Where: "id IN (SELECT m.user_id FROM members m WHERE m.project_id IN (SELECT project_id FROM public.members WHERE user_id = :sub))", Columns: []string{"id"}},
		fanout.Rule{Table: "tasks", When: `'reader' = ANY(:"https://x.example/roles") AND :sub NOT IN (SELECT id FROM users WHERE NOT active)`, Where: "project_id IN :teams", Columns: []string{"title"}})
	db.Do("INSERT INTO members VALUES ('ann', 1), ('bob', 1), ('cat', 2);" + task(1, 1) + task(2, 2) + task(3, 3))
	ann := s.Shared(harness.SignClaims(t, object{"sub": "ann", "https://x.example/roles": []string{"reader"}, "teams": []any{1, "3"}}))
	ann.Subscribe("users", object{"tables": "users", "from": "snapshot"})
	ann.Subscribe("tasks", presentTasks)
	ann.Want("users", "snapshot {id:ann}", "snapshot {id:bob}")
	ann.Want("tasks", "snapshot {title:t1}", "snapshot {title:t3}")
	db.Do("INSERT INTO members VALUES ('dan', 2); UPDATE users SET active = false WHERE id = 'bob'")
	ann.Want("users")
	ann.Want("tasks")
	db.Do("INSERT INTO members VALUES ('cat', 1); UPDATE users SET active = false")
	ann.Want("users", "generation_changed")
	ann.Want("tasks", "generation_changed")

	db.Do("INSERT INTO members SELECT 'u' || n, 1 FROM generate_series(1, 9997) n")
	ann.Subscribe("users", object{"tables": "users"})
	db.Do("INSERT INTO members VALUES ('one more', 1)")
	ann.Want("users", "generation_changed")
	if answer := ann.Ask("users", object{"tables": "users"}); answer.Get("code").Str != "forbidden" {
		t.Errorf("10,001 values give %s", answer.Raw)
	}
}

func TestRenewedTokenEndsOnlyTheSubscriptionsThatItChanges(t *testing.T) {
	t.Parallel()
	db, s := serveProjects(t, harness.Options{}, projectRules...)
	db.Do("INSERT INTO members VALUES ('ann', 1), ('bob', 1)")
	expiry := time.Now().Add(4 * time.Second)
	socket := s.Shared(harness.SignClaims(t, object{"sub": "ann", "exp": expiry.Unix()}))
	socket.Subscribe("tasks", tasks)
	socket.Subscribe("notices", object{"tables": "notices"})
	socket.Send(object{"type": "token", "token": harness.SignClaims(t, object{"sub": "ann", "email": "new"})})
	eventually(t, "the first token has expired", func() bool { return time.Now().After(expiry) })
	db.Do(task(1, 1))
	socket.Want("tasks", "insert {project_id:1,title:t1}")

	socket.Send(object{"type": "token", "token": harness.SignClaims(t, object{"sub": "ann", "app_metadata": object{"role": "admin"}})})
	socket.Want("tasks", "generation_changed")
	socket.Want("notices")
	socket.Send(object{"type": "token", "token": harness.SignClaims(t, object{"sub": "bob"})})
	socket.Want("notices", "generation_changed")
	socket.Send(object{"type": "token", "token": "wrong"})
	if last := socket.Next(""); last.Get("code").Str != "unauthorized" {
		t.Errorf("a wrong token gets %s", last.Raw)
	}
	socket.AwaitClose()
}

func TestDDLThatChangesAMembershipLetsNoLaterRowThrough(t *testing.T) {
	t.Parallel()
	for name, ddl := range map[string]string{
		"rewrite": "ALTER TABLE members ALTER project_id TYPE int USING project_id + 1",
		"drop":    "DROP TABLE members",
		"swap":    "CREATE TABLE fresh (LIKE members INCLUDING ALL); ALTER TABLE members RENAME TO stale; ALTER TABLE fresh RENAME TO members; DROP TABLE stale",
		"unseen":  "ALTER TABLE members DISABLE TRIGGER ALL; DELETE FROM members",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, s := serveProjects(t, harness.Options{}, projectRules...)
			db.Do("INSERT INTO members VALUES ('bob', 1)")
			bob := signIn(s, "bob")
			bob.Subscribe("live", tasks)
			bob.Want("live")
			db.Do(ddl + ";" + task(1, 1))
			db.Do(task(2, 1))
			bob.Want("live", "generation_changed")
			token := "Bearer " + harness.SignClaims(t, object{"sub": "bob"})
			if _, page := s.Ask("GET", "/events?tables=tasks&from=snapshot", "", "Authorization", token); strings.Contains(page, `"title"`) {
				t.Errorf("a page is %s", page)
			}
		})
	}
}

func TestSubqueryOfAnotherTypeIsRefused(t *testing.T) {
	t.Parallel()
	var log harness.Log
	_, s := serveProjects(t, harness.Options{Log: &log}, fanout.Rule{Table: "tasks", Where: "owner IN (SELECT project_id FROM members)"})
	if answer := signIn(s, "ann").Ask("a", tasks); answer.Get("code").Str != "forbidden" || !strings.Contains(log.String(), "selects project_id of the type integer") {
		t.Errorf("the answer is %s, and the log has %s", answer.Raw, log.String())
	}
}

func TestCopyThatWasMadeUnderNoGrantDoesNotGoOnUnderOne(t *testing.T) {
	t.Parallel()
	_, s := serveProjects(t, harness.Options{}, projectRules...)
	admin := s.Shared(harness.SignClaims(t, object{"app_metadata": object{"role": "admin"}}))
	unsealed, _, _ := strings.Cut(admin.Subscribe("a", tasks), ".")
	admin.Subscribe("b", object{"tables": "tasks", "cursor": unsealed})
	if answer := admin.Ask("c", object{"tables": "tasks", "from": "snapshot", "cursor": unsealed}); answer.Get("code").Str != "generation_changed" {
		t.Errorf("a copy gets %s", answer.Raw)
	}
}
