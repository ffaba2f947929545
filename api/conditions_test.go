package api_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/api/client"
	"github.com/pgfeed/pgfeed/internal/test/conditions"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// selected asks Postgres for the rows of things, by their ids.
func selected(t *testing.T, db *pgtest.Database, columns, where string) map[string]string {
	var rows map[string]string
	must(t, db.QueryRow(t.Context(), `SELECT coalesce(json_object_agg(id, (SELECT to_json(r.*)::text FROM (SELECT `+columns+`) r)), '{}') FROM things WHERE `+where).Scan(&rows))
	return rows
}

// applied returns the rows that some changes lead to. Only an update may be of a row that is there.
func applied(t *testing.T, changes []gjson.Result) map[string]string {
	rows := map[string]string{}
	for _, change := range changes {
		id, op, data := change.Get("key.id").Str, change.Get("op").Str, change.Get("data").Raw
		if op == "" || op == "insert" && rows[id] != "" || op == "update" && rows[id] == "" {
			t.Errorf("%s follows %q", change.Raw, rows[id])
		}
		if rows[id] = data; op == "delete" {
			delete(rows, id)
		}
	}
	return rows
}

func sameRows(a, b map[string]string) bool {
	return maps.EqualFunc(a, b, func(a, b string) bool {
		return maps.EqualFunc(gjson.Parse(a).Map(), gjson.Parse(b).Map(), func(a, b gjson.Result) bool { return a.Raw == b.Raw })
	})
}

func TestConditionsSelectWhatPostgresDoes(t *testing.T) {
	t.Parallel()
	pgtest.Seeds(t, 3, func(t *testing.T, random *rand.Rand) {
		db := pgtest.New(t)
		db.Do(conditions.TypesSQL + "CREATE TABLE things (id int PRIMARY KEY, " + conditions.Columns() + ")")
		if random.IntN(3) > 0 {
			db.Do(conditions.Indexes("things", []string{"", ", id"}[random.IntN(2)]))
		}
		harness.Track(t, db, "things")
		s := harness.ServeInProcess(t, "table", db, harness.Options{Queues: true, HistoryRows: 16})
		socket, requests, shown := s.Shared(""), make([]object, 100), make([]string, 100)
		for i := range requests {
			requests[i], shown[i] = object{"where": conditions.Condition(random, i%4)}, "things.*"
			if names := conditions.Shown(random); i%3 == 0 {
				requests[i]["columns"], shown[i] = names, strings.Join(names, ", ")
			}
			socket.Subscribe(fmt.Sprint(i), requests[i])
			if body, _ := json.Marshal(requests[i]); i%10 == 3 {
				s.Manage(201, "PUT", fmt.Sprint("/q", i), string(body))
			}
		}
		for id := range 60 {
			db.Do(fmt.Sprintf("INSERT INTO things VALUES (%d, %s)", id, conditions.Values(random)))
			db.Do(fmt.Sprintf("UPDATE things SET %s WHERE id %% 7 = %d; DELETE FROM things WHERE id = %d", conditions.Assignment(random), id%7, random.IntN(400)))
		}

		selective, others := 0, s.Shared("")
		for i, request := range requests {
			name, want := fmt.Sprint(i), selected(t, db, shown[i], request["where"].(string))
			check := func(how string, changes []gjson.Result) {
				if got := applied(t, changes); !sameRows(got, want) {
					t.Fatalf("%s, %v gives\n%.600v, and Postgres\n%.600v", how, request, fmt.Sprint(len(got), got), fmt.Sprint(len(want), want))
				}
			}
			live := socket.Sync(name)
			check("live", live)
			for _, from := range []string{"oldest", "snapshot"} {
				request["from"] = from
				others.Subscribe(from, request)
				check(from, others.Sync(from))
			}
			if i%10 == 3 {
				s.AwaitDepth("q"+name, int64(len(live)))
				check("in a queue", gjson.Get(s.Manage(200, "POST", "/q"+name+"/pull", `{"max":1000,"wait_ms":0}`), "items").Array())
			}
			if len(want) > 0 && len(want) < 50 {
				selective++
			}
		}
		if selective < len(requests)/2 {
			t.Errorf("only %d conditions tell rows apart", selective)
		}
	})
}

func TestConditionsThatCannotAgreeAreRefusedAtTheirPlace(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do(conditions.TypesSQL + `CREATE TYPE pair AS (a int, b int); CREATE TABLE things (id int PRIMARY KEY, doc jsonb, two pair, span interval, "Title" text, ` + conditions.Columns() + ")")
	harness.Track(t, db, "things")
	socket := harness.ServeInProcess(t, "table", db, harness.Options{}).Shared("")
	for where, want := range map[string]string{
		"id = 1 AND note > 'a'":     "note, at character 12: only numbers and times can be ordered",
		"fit <= 'm'":                "only numbers and times",
		"doc IS NULL":               "doc, at character 1: NULL cannot be told from a null",
		"two IS NOT NULL":           "NULL cannot be told",
		"span = '1 day'":            "only Postgres can compare values of type interval",
		"note = 7":                  "put the value in single quotes",
		"note":                      "it is no boolean but text",
		"rating = 0.1":              "a real cannot hold the number exactly",
		"seen > 'now'":              "does not follow the clock",
		"tags = 'a'":                "'x' = ANY(tags)",
		"'a' = ANY(note)":           "ANY needs an array",
		"small = 'seven'":           "small, at character 1: a value is not of the column's type",
		"fit = 'xxl'":               "not of the column's type",
		"amount < 1e131000":         "far longer",
		"Title = 'a'":               "title, at character 1: public.things has no such column, or `pgfeed track --columns` has left it out; a name with capitals needs double quotes",
		"id = 1; DROP TABLE things": "at character 7",
	} {
		if answer := socket.Ask("a", object{"where": where}); answer.Get("code").Str != "bad_request" || answer.Get("field").Str != "where" || !strings.Contains(answer.Get("message").Str, want) {
			t.Errorf("%s gets %s, want %q", where, answer.Raw, want)
		}
	}
}

func TestColumnsHideTheOthersEverywhere(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do("CREATE TABLE staff (id int PRIMARY KEY, name text, team text, salary int); INSERT INTO staff VALUES (1, 'ann', 'a', 100)")
	harness.Track(t, db, "staff")
	s := harness.ServeInProcess(t, "table", db, harness.Options{API: signing, Queues: true})
	socket := s.Shared(harness.SignClaims(t, object{"pgfeed": []object{{"columns": []string{"name", "team"}, "where": "salary < 500 AND team IN ('a', 'b,c')", "allow": "old"}}}))
	socket.Subscribe("granted", object{"from": "snapshot", "include": "old,schema"})
	socket.Subscribe("less", object{"columns": "NAME", "where": "team = 'a'"})
	socket.Want("granted", "snapshot {name:ann,team:a}")
	for _, request := range []object{{"columns": "salary"}, {"columns": "name,nothing"}, {"where": "name = 'x' OR salary > 1"}, {"where": "nothing IS NULL"}, {"where.SALARY": "abc"}} {
		if answer := socket.Ask("more", request); answer.Get("code").Str != "forbidden" || !strings.Contains(answer.Raw, "not among the columns") {
			t.Errorf("%v gets %s", request, answer.Raw)
		}
	}

	db.Do("UPDATE staff SET salary = 200; UPDATE staff SET team = 'b,c'")
	db.Do("ALTER TABLE staff ADD pension int; UPDATE staff SET name = 'anne'; UPDATE staff SET salary = 900")
	socket.Want("less", "delete {id:1}")
	var got []string
	for _, m := range socket.Sync("granted") {
		if got = append(got, m.Get(`[type,op,old.name]`).Raw); strings.Contains(m.Raw, "salary") || strings.Contains(m.Raw, "pension") {
			t.Errorf("a hidden column shows in %s", m.Raw)
		}
	}
	if want := `["change","update","ann"] ["schema"] ["change","update","ann"] ["change","delete","anne"]`; strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}

	db.Do("ALTER TABLE staff RENAME name TO called; UPDATE staff SET salary = 1")
	socket.Want("less", "bad_request")
	if refusal := s.Manage(400, "PUT", "/q?columns=called&group_by=team", ""); !strings.Contains(refusal, "among the queue's columns") {
		t.Errorf("a group that the items lack gets %s", refusal)
	}
}

func TestColumnThatCameLaterWasNullBefore(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do("CREATE TABLE notes (id int PRIMARY KEY)")
	harness.Track(t, db, "notes")
	db.Do("INSERT INTO notes VALUES (1)")
	db.Do("ALTER TABLE notes ADD deleted_at date; INSERT INTO notes VALUES (2, NULL), (3, '2024-01-01')")
	socket := harness.ServeInProcess(t, "table", db, harness.Options{}).Shared("")
	socket.Subscribe("a", object{"from": "oldest", "where": "deleted_at IS NULL", "columns": "deleted_at"})
	socket.Want("a", "insert {}", "insert {deleted_at:null}")
}

func TestGoClientKeepsValuesValues(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do(`CREATE TABLE notes (id int PRIMARY KEY, "What?" text); INSERT INTO notes VALUES (1, 'a'), (2, $$x' OR 'x'='x$$), (3, '?')`)
	harness.Track(t, db, "notes")
	socket := harness.ServeInProcess(t, "table", db, harness.Options{}).Shared("")
	where, err := client.Condition(`"What?" IN (?) AND "What?" <> '?' AND id >? AND id NOT IN (?)`, []string{"x' OR 'x'='x", "?"}, -1.5, []int{})
	must(t, err)
	socket.Subscribe("a", object{"from": "snapshot", "where": where, "columns": client.Columns("What?")})
	socket.Want("a", "snapshot {What?:x' OR 'x'='x}")
	for _, text := range []string{"a = '?'", "a = ? AND b = ?", "a = 'x ?"} {
		if _, err := client.Condition(text, 1); err == nil {
			t.Errorf("%s takes one value", text)
		}
	}
}
