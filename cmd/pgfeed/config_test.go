package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// loaded reads a file, beside which lies one that is named token.
func loaded(t *testing.T, text string, isForApply bool, flags ...string) ([]*feedConfig, error) {
	t.Helper()
	path := saved(t, text)
	pgtest.Must(t, os.WriteFile(filepath.Join(filepath.Dir(path), "token"), []byte("from-file\n"), 0o600))
	command, err := parse(newParser(&commands{}), append([]string{"serve", "--config", path}, flags...))
	pgtest.Must(t, err)
	return readConfig(path, command, isForApply)
}

func mustLoad(t *testing.T, text string, flags ...string) []*feedConfig {
	t.Helper()
	feeds, err := loaded(t, text, false, flags...)
	pgtest.Must(t, err)
	return feeds
}

func TestFeedComesBeforeFlagBeforeFileBeforeVariable(t *testing.T) {
	for _, name := range []string{"MAX_SUBSCRIBERS", "CATCH_UP_READS", "HISTORY_ROWS", "LOG_ROWS"} {
		t.Setenv("PGFEED_"+name, "1")
	}
	feeds := mustLoad(t, `
max-subscribers: 2
catch-up-reads: 2
history-rows: 2
feeds:
  - {name: a, source: table, max-subscribers: 4}
  - {source: memento}`, "--max-subscribers", "3", "--catch-up-reads", "3")
	for i, want := range []string{"a 4 3 2 1 50000", "memento 3 3 2 1 50000"} {
		l := feeds[i].Limits
		if got := fmt.Sprint(feeds[i].name(), " ", l.MaxSubscribers, l.CatchUpReads, l.HistoryRows, l.LogRows, l.HistoryBlocks); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEachFeedHasItsOwnAccess(t *testing.T) {
	for top, want := range map[string]string{
		"token: [top, other]": "[top other] false; [own] false; [] true; [top other] false",
		"public: true":        "[] true; [own] false; [] true; [] false",
	} {
		var got []string
		for _, feed := range mustLoad(t, top+"\nsource: table\nfeeds: [{name: a}, {name: b, token: own}, {name: c, public: true}, {name: d, public: false}]") {
			got = append(got, fmt.Sprint(feed.Access.Token, feed.Access.Public))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("under %s the feeds have %q, want %s", top, got, want)
		}
	}
}

func TestValuesStayAsTheyWereTyped(t *testing.T) {
	t.Setenv("ODD", "a: [b] #c ${D}")
	for typed, want := range map[string]string{
		`"@token"`: "from-file", "0123": "0123", "1e3": "1e3", "no": "no", "2026-01-01": "2026-01-01", "pa$$word": "pa$$word",
		"${ODD}": "a: [b] #c ${D}", "x${ODD}y": "xa: [b] #c ${D}y", "$${ODD}": "${ODD}", ">\n  folded": "folded",
	} {
		if got := mustLoad(t, "feeds: {source: table}\ntoken: "+typed)[0].Access.Token; len(got) != 1 || string(got[0]) != want {
			t.Errorf("%s gives %q, want %q", typed, got, want)
		}
	}
}

const wholeFeed = `x-hook: &hook {secret: "@token", batch: 100}
feeds:
  - source: table
    tables:
      - tenant_*.orders
      - {name: users, columns: [name, email]}
      - name: cards
        columns: last4, brand
    queues:
      - name: hooks
        request: ?tables=outbox&backoff=1s..5m
        forward:
          <<: *hook
          to: https://example.com/hooks
          header:
            - "A: b"
            - C: d
`

func TestFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	t.Setenv("PGFEED_PASSWORD", "another forwarder's")
	const want = "[{tenant_*.orders [] [] false} {users [name email] [] false} {cards [last4 brand] [] false}] " +
		"{hooks map[backoff:[1s..5m] tables:[outbox]]} https://example.com/hooks [from-file] [A: b C: d] 100 15000000000 "
	for name, text := range map[string]string{
		"plain": wholeFeed, "on Windows": "\ufeff" + strings.ReplaceAll(wholeFeed, "\n", "\r\n"),
		"indented": "\n  " + strings.ReplaceAll(wholeFeed, "\n", "\n  "), "between markers": "---\n" + wholeFeed + "---\n",
	} {
		feed := mustLoad(t, text)[0]
		q, f := feed.queues[0], feed.queues[0].forward
		if got := fmt.Sprintf("%v %v %v %v %v %v %v %v", feed.tables, q.Queue, f.To, f.Secret, f.Header, f.Batch, f.Timeout, f.Access.Password); got != want {
			t.Errorf("%s gives %s", name, got)
		}
	}
}

func TestMistakeGetsItsLineAndShowsNoSecret(t *testing.T) {
	t.Setenv("HUSH", "hush")
	const feed = "\nfeeds:\n  - source: table\n    "
	for text, want := range map[string]string{
		"":                                   "is empty",
		"listen: :80":                        "line 1: the file has no feeds",
		"- a":                                "line 1: the file must have keys",
		"fedes: []":                          "line 1: fedes is not a key here; the nearest is feeds",
		"tables: [a]" + feed:                 "line 1: tables belongs to a feed",
		"tls-cert: a" + feed:                 "tls-cert needs tls-key too",
		"feeds: [{name: a}]":                 "line 1: the feed needs a source",
		"feeds: [{source: iota, tables: a}]": "tables is only for the source table",
		feed + "database_url: hush":          "line 4: database_url is not a key here; the nearest is database-url",
		feed + "database: hush":              "the nearest is database-url",
		feed + "tabels:\n      - a":          "line 4: tabels is not a key here; the nearest is tables",
		feed + "hush1://me:x@db: a":          "line 4: this is not a key here",
		"feeds: [{token:hush}]":              "token needs a space after its colon",
		"feeds: [{token: a,hush}]":           "a comma ends a value",
		feed + "queues: [{name: a, forward: {to: b, header: {X-Key:hush}}}]": "line 4: header has no value",
		feed + "listen: :80":                               "line 4: listen is the same for all feeds",
		feed + "wake: hush":                                "line 4: wake must be one of auto, notify",
		feed + "buffer: lots":                              `line 4: buffer: "lots" is not a size`,
		feed + "buffer: ${HUSH}":                           "line 4: buffer cannot take what its variable holds",
		feed + "retain: postgres://me:hush@db":             "line 4: retain: ",
		feed + "token:":                                    "line 4: token has no value",
		feed + "token: #hush":                              "line 4: token has no value",
		feed + "token: !hush":                              "line 4: token begins with !",
		feed + "token: *hush":                              "unknown anchor",
		feed + "token: “hush”":                             "curly quote",
		feed + "token: $HUSH":                              "write one as ${NAME}",
		feed + "token: ${NOT_SET}":                         "line 4: token needs the variable NOT_SET",
		feed + "token: ${NOT_SET:-hush}":                   "there are no defaults",
		feed + "token: {{ hush }}":                         "token takes one value",
		feed + "token: @hush":                              "line 4 has a value that begins with a sign",
		feed + `token: "@absent"`:                          "line 4: token: open ",
		feed + "token: hush\n    token: hush":              "already defined at line 4",
		feed + "tables: [*.orders]":                        "line 4 has a value that begins with a sign",
		"feeds:\n\t- source: table":                        "line 2 is indented with a tab",
		"feeds:\n  - {token: ${HUSH}}":                     "line 2 has ${…} or ? between braces",
		"listen:\u00a0:80\nfeeds: []":                      "line 1 has a no-break space",
		"```yaml\nfeeds: []\n```":                          "line 1 is the fence of a code block",
		feed + "tables: a, b":                              "line 4: give each table an entry of its own",
		feed + "tables:":                                   "line 4: tables has no value",
		feed + "tables: [{name: a, colums: [b]}]":          "the nearest is columns",
		feed + "tables: [{name: a, columns: []}]":          "columns needs the names of columns",
		feed + "tables: [{name: a, columns: }]":            "columns has no value",
		feed + "tables: [{columns: [b]}]":                  "the entry needs a name",
		feed + "queues: [a, a]":                            "another queue of the feed has the name",
		feed + "queues: [{name: a, request: 'a=%'}]":       "request is not a query string",
		feed + "queues: [{name: a, forward: {url: hush}}]": "forward needs to",
		feed + "\n  - source: table":                       `line 5: another feed has the name "table"`,
		feed + "\n---\nfeeds: []":                          "line 6: a second document",
	} {
		if _, err := loaded(t, text, false); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}

func TestApplyNeedsOnlyTheSecretsOfDatabases(t *testing.T) {
	t.Setenv("PGFEED_TOKEN", "unused")
	text := "listen: ${NOT_SET}\nfeeds: {source: table, jwt-secret: '@absent', queues: {name: a, forward: '${NOT_SET}'}, buffer: %s, database-url: '%s'}"
	for _, test := range [][3]string{{"1MB", "@token", "<nil>"}, {"lots", "@token", "is not a size"}, {"1MB", "${NOT_SET}", "database-url needs the variable"}} {
		if _, err := loaded(t, fmt.Sprintf(text, test[0], test[1]), true); !strings.Contains(fmt.Sprint(err), test[2]) {
			t.Errorf("got %v, want %s", err, test[2])
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(wholeFeed)
	f.Fuzz(func(t *testing.T, text string) {
		// Other paths than its own folder's are not this test's to read.
		if strings.Contains(text, "indexer") || strings.Contains(text, "-url") {
			t.Skip()
		}
		if feeds, err := loaded(t, text, true); err == nil && (len(feeds) == 0 || sources[feeds[0].Source].open == nil) {
			t.Errorf("%q gives no usable feed, and no error", text)
		}
	})
}
