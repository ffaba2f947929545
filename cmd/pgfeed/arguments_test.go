package main

import (
	"strings"
	"testing"
)

const urlWithPassword = "postgres://me:hush@db/shop"

func TestCommandLineErrorsShowNoPassword(t *testing.T) {
	for line, mentions := range map[string]string{
		urlWithPassword: "argument 1 looks like",
		"migrate --source table " + urlWithPassword:                            "argument 4 looks like",
		"migrate --source table me:hush@db/shop":                               "unexpected argument",
		"migrate --source " + urlWithPassword:                                  "argument 3 looks like",
		"migrate --source table --database-url psql " + urlWithPassword:        "in quotes",
		"migrate --source table --database-url --state-url=" + urlWithPassword: "--database-url",
		"migrate --source table --databse-url=" + urlWithPassword:              "did you mean",
		"migrate --source table --database-url @" + urlWithPassword:            "no such file",
		"migrate --source table --state-url host=db password=hush":             "argument 6 looks like",
		"doctor --source table --database-url=password=top hush":               "in quotes",
		"serve --source table --history-url postgres://me:top hush hush@db":    "in quotes",
		"serve --source table --history-url postgres://me:top --hush@db":       "in quotes",
		"serve --source table --buffer postgres://me:hush\"@db":                "argument 5 looks like",
		"serve --source table --name=" + urlWithPassword:                       "argument 4",
		"track --database-url host=db password=hush docs":                      "argument 4",
		"track --database-url postgres://me:12 hush@db/shop docs":              "argument 4",
		"queue forward q --timeout https://host/hush":                          "--timeout",
		"queue forward q https://host --secret a hush":                         "argument 7 is one too many",
		"queue forward q https://host hush":                                    "argument 5 is one too many",
		"queue forward q --secret a @/absent":                                  "no such file",
		"serve --source table --token a hush":                                  "argument 6 is one too many",
		"serve --source table --token -hush":                                   "--token=VALUE",
		"serve --source table --token --Zhush":                                 "--token=VALUE",
		"serve --source table --token a -Zhush":                                "argument 6 is one too many",
		"serve --source table --tls-key=-----BEGINhush":                        "--tls-key takes a file's name",
		"serve memento":              "unexpected argument memento",
		"serv":                       `did you mean "serve"`,
		"untrack " + urlWithPassword: "argument 2",
		"tail " + urlWithPassword:    "argument 2",
		"track --database-url " + urlWithPassword + " docs --colums a": "unknown flag --colums",
	} {
		_, err := parse(newParser(&commands{}), strings.Fields(line))
		if err == nil || !strings.Contains(err.Error(), mentions) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s got %v, want a mention of %q and none of the password", line, err, mentions)
		}
	}

	t.Setenv("PGFEED_DATABASE_URL", "@"+urlWithPassword)
	if _, err := parse(newParser(&commands{}), []string{"reset"}); err == nil || strings.Contains(err.Error(), "hush") {
		t.Errorf("a variable got %v", err)
	}
}

func TestGoodCommandLinesAreNotTakenForConnectionStrings(t *testing.T) {
	for _, line := range []string{
		"track --database-url " + urlWithPassword + ` docs "odd@name" --columns password`,
		"serve --source table --database-url=password=x --state-url " + urlWithPassword + " --token password=x --name postgres",
		"tail http://me:x@postgres:8080/wax?where.password=1&where.mail=a@b",
	} {
		if _, err := parse(newParser(&commands{}), strings.Fields(line)); err != nil {
			t.Errorf("%s got %v", line, err)
		}
	}
}
