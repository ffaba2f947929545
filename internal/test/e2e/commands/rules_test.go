package commands_test

import (
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const fileWithRules = `feeds:
  - name: wax
    source: table
    database-url: %s
    jwt-secret: ` + harness.SigningSecret + `
    tables: [%s]
    access:
      - table: tasks
        where: project IN (SELECT project FROM members WHERE who = :sub)%s
`

func TestApplyDoctorAndExplainCheckTheRules(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Do(`CREATE TABLE tasks (id int PRIMARY KEY, project int); CREATE TABLE members (id int PRIMARY KEY, who int, project int);
		CREATE INDEX ON tasks (project); ALTER TABLE tasks ENABLE ROW LEVEL SECURITY; INSERT INTO members VALUES (1, 7, 3), (2, 7, 4)`)
	config := harness.NewConfig(t, fileWithRules, db.URL, "tasks", "")
	config.FailToApply("members is not tracked")
	harness.MustFail(t, "members is not tracked", "doctor", "--config", config.Path)

	config.Write(fileWithRules, db.URL, "tasks, members", "\n      - {table: tasks, when: ':admin'}")
	for _, output := range []string{config.Apply(), config.Apply("--check"), harness.MustRun(t, "doctor", "--config", config.Path)} {
		harness.WantLines(t, output, ".*public.tasks has row security", `.*CREATE INDEX ON public.members \(who\)`, ".*rule 2 never applies")
	}
	token := harness.MustRun(t, "token", "--config", config.Path, "--claims", `{"sub":7}`)
	harness.WantLines(t, harness.MustRun(t, "token", "--explain", "--config", config.Path, token), `  rows: +project IN \('3', '4'\)`)
	harness.MustFail(t, "invalid input syntax for type integer", "token", "--explain", "--config", config.Path, "--subject", "ann")
	config.Serve().Shared(strings.TrimSpace(token)).Subscribe("a", nil)

	for more, want := range map[string]string{
		" AND ownr = :sub":                  "ownr, at character 63: public.tasks has no such column",
		" AND project > 'x'":                "not of the column's type",
		"\n        columns: [id, nothing]":  "columns: nothing",
		" AND":                              "line 9: where: at character 62",
		"\n        when: 'a' = ANY(:roles)": "begins with a quote",
		"\n        when:":                   "when has no value",
		"\n        columns: []":             "columns needs the names",
		"\n        allow: everything":       "not one of history",
		"\n        colums: [id]":            "the nearest is columns",
	} {
		config.Write(fileWithRules, db.URL, "tasks, members", more)
		config.FailToApply(want)
	}
	config.Write(strings.Replace(fileWithRules, "jwt-secret: "+harness.SigningSecret, "public: true", 1), db.URL, "tasks, members", "")
	harness.MustFail(t, "needs jwt-secret or jwks-url", "serve", "--config", config.Path, "--listen", "127.0.0.1:0")
}
