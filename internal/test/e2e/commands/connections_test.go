package commands_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestDatabasesWithOtherEncodingsAndDefaultsAreServed(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		encoding, text string
		settings       []string
	}{
		{encoding: "SQL_ASCII", text: "Größe €"},
		{encoding: "LATIN1", text: "Größe"},
		{encoding: "WIN1252", text: "Größe €"},
		{encoding: "UTF8", text: "Größe 語", settings: []string{
			"standard_conforming_strings = off", "client_encoding = LATIN1", "DateStyle = 'German'", "TimeZone = 'Asia/Kolkata'",
			"IntervalStyle = sql_standard", "bytea_output = escape", "backslash_quote = off", "default_transaction_isolation = serializable",
		}},
	} {
		for _, route := range []string{"direct", "pooled"} {
			t.Run(tc.encoding+" "+route, func(t *testing.T) {
				t.Parallel()
				admin := pgtest.New(t)
				name := admin.Config().ConnConfig.Database + "_other"
				admin.Do("CREATE DATABASE " + name + " TEMPLATE template0 ENCODING " + tc.encoding)
				for _, setting := range tc.settings {
					admin.Do("ALTER DATABASE " + name + " SET " + setting)
				}
				url := pgtest.Shared(t).URL(name)
				db := pgtest.Open(t, url+"&client_encoding=UTF8")
				if route == "pooled" {
					url = harness.ThroughPgBouncer(t, db)
				}
				// What a string asks of psql's terminal must not change what pgfeed reads.
				url += "&client_encoding=LATIN1&keepalives=1&gssencmode=prefer"
				text := tc.text + ` \n`
				db.Do(`CREATE TABLE "Maße" (id text PRIMARY KEY)`)
				db.Do(`INSERT INTO "Maße" VALUES ($1)`, text)
				harness.MustRun(t, "migrate", "--source", "table", "--database-url", url)
				harness.MustRun(t, "track", `"Maße"`, "--database-url", url)

				s := harness.Serve(t, "table", url, append(harness.WithQueues, "--public", "--poll-interval", "20ms")...)
				const request = "?tables=%22Ma%C3%9Fe%22"
				s.Manage(201, "PUT", "/work"+request, "")
				client := s.Socket("/stream" + request + "&from=snapshot")
				wantChange := func(id string) {
					t.Helper()
					if change := client.Expect("change"); change.Key["id"] != id || string(change.Data) != fmt.Sprintf(`{"id":%q}`, id) {
						t.Errorf("got %v and %s, want %s", change.Key, change.Data, id)
					}
				}
				client.Expect("subscribed")
				wantChange(text)
				db.Do(`INSERT INTO "Maße" VALUES ($1)`, text+"2")
				wantChange(text + "2")
				worker := s.Watch("work")
				worker.Ack(worker.Pull(1).Expect("items").Batch)
				harness.MustRun(t, "untrack", `"Maße"`, "--database-url", url)
			})
		}
	}
}

func TestNoCommandShowsOrSendsAPassword(t *testing.T) {
	t.Parallel()
	j := harness.NewJobs(t)
	config := j.DB.Config().ConnConfig
	address := fmt.Sprintf("%s:%d", config.Host, config.Port)
	serving := []string{"serve", "--source", "table", "--public", "--queue-token", harness.QueueToken, "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"}
	uses := map[string][][]string{
		"--database-url": {serving, {"migrate", "--source", "table"}, {"doctor", "--source", "table"}, {"track", "jobs"}, {"untrack", "jobs"}, {"reset"}},
		"--state-url":    {serving, {"migrate", "--source", "table"}, {"doctor", "--source", "table"}},
		"--history-url":  {serving},
	}
	for flag, commands := range uses {
		for _, command := range commands {
			for text, mentions := range map[string]string{
				"postgres://postgres:top/hush@" + address + "/postgres":     "percent-encoded",
				j.DB.URL + "&password=top&hush_hush=hush":                   "follows the password",
				"'postgresql+psycopg://postgres:hush@" + address + "/none'": "password authentication failed",
			} {
				// A server does not wait for its replica to answer.
				if flag == "--history-url" && strings.Contains(mentions, "failed") {
					continue
				}
				output := harness.MustFail(t, mentions, append(command, "--database-url", j.DB.URL, flag, text)...)
				if strings.Contains(output, "hush") {
					t.Errorf("%s %s shows the password: %s", command[0], flag, output)
				}
			}
		}
	}
	if log := pgtest.Shared(t).Log(); strings.Contains(log, "hush@") || strings.Contains(log, "hush_hush") {
		t.Error("the password is in Postgres's log")
	}
}
