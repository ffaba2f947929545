package changelog_test

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/migrations"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

const orders = "CREATE TABLE docs (id int PRIMARY KEY, tenant int, body text);"

func TestValuesAreReadAsTheirColumnsType(t *testing.T) {
	t.Parallel()
	cases := []struct{ columnType, stored, other, typed string }{
		{"int", "7", "70", "007"},
		{"bigint", "9007199254740993", "9007199254740992", " +9007199254740993 "},
		{"numeric(10,2)", "70", "7", "70.0"},
		{"numeric", "1.500", "15", "15e-1"},
		{"float8", "'-0'", "0.1", "0.0"},
		{"uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "gen_random_uuid()", "A0EEBC999C0B4EF8BB6D6BB9BD380A11"},
		{"text", `E' a,"b"\\\x01é'`, "'a'", `" a,""b""\` + "\x01é\""},
		{"text", "''", "NULL", `""`},
		{"text", "'007'", "'7'", "007"},
		{"varchar(3)", "'Ab'", "'ab'", "Ab,too long"},
		{"char(5)", "'ab'", "'abc'", "ab"},
		{"citext", "'Ann@Example.org'", "'bob@example.org'", "ANN@example.ORG"},
		{"boolean", "true", "false", "YES"},
		{"hidden.mood", "'ok'", "'sad'", "ok"},
		{"small", "5", "6", "05,-1"},
		{"date", "'2026-01-31'", "'2026-02-01'", "31 Jan 2026"},
		{"timestamptz", "'2026-01-31 12:00Z'", "'2026-01-31 13:00Z'", "2026-01-31T13:00:00+01:00"},
		{"bytea", `'\xdead'`, `'\xbeef'`, `\xDEAD`},
		{"money", "1500", "15", "1500.00"},
		{"inet", "'::1'", "'10.0.0.1'", "0:0:0:0:0:0:0:1"},
	}
	schema := "CREATE EXTENSION citext; CREATE SCHEMA hidden; CREATE TYPE hidden.mood AS ENUM ('ok', 'sad'); CREATE DOMAIN small AS int CHECK (VALUE > 0);"
	var columns, stored, other string
	for i, tc := range cases {
		columns, stored, other = fmt.Sprintf(`%s, "C.%d" %s`, columns, i, tc.columnType), stored+", "+tc.stored, other+", "+tc.other
	}
	s := newStore(t, schema+"CREATE TABLE docs (id int PRIMARY KEY, awkward json"+columns+")", "docs")
	s.write(fmt.Sprintf(`SET LOCAL TimeZone = 'Asia/Tokyo'; INSERT INTO docs VALUES (1, NULL%s), (2, NULL%s), (3, '"\u0000"'%[1]s), (4, '"\u0000"'%[2]s)`, stored, other))
	s.source = s.asServer()
	for i, tc := range cases {
		where := fmt.Sprintf("where.C.%d=%s", i, url.QueryEscape(tc.typed))
		for from, want := range map[string]string{"oldest": "insert 1, insert 3", "snapshot": "snapshot 1, snapshot 3"} {
			if got := transcript(s.subscribe(where + "&from=" + from).Drain()); got != want {
				t.Errorf("%s of type %s from %s gives %q", tc.typed, tc.columnType, from, got)
			}
		}
	}
}

func TestBadWhereNamesItsCause(t *testing.T) {
	t.Parallel()
	s := newStore(t, orders+"ALTER TABLE docs ADD tags text[], ADD extra jsonb, ADD relation regclass; CREATE TABLE users (id int PRIMARY KEY, tenant int, hash text)", "docs")
	s.track("users", "tenant")
	for query, mentions := range map[string]string{
		"where.nobody=1":                     "where.nobody: public.docs has no such column",
		"where.body=x":                       "where.body: public.users has no such column",
		"tables=users&where.hash=x":          "where.hash: public.users has no such column, or `pgfeed track --columns`",
		"where.tenant=7,seven":               `where.tenant: a value is not of the column's type: invalid input syntax for type integer: "seven"`,
		"where.tenant=1')%3BDROP+TABLE+docs": "where.tenant: a value is not of",
		"where.tenant=99999999999":           "out of range",
		"where.tenant=":                      "the list is empty",
		"where.tenant=%00":                   "is not text",
		`where.tenant="7`:                    "must end with one",
		`where.tenant="7"8`:                  "must end with one",
		"where.=7":                           "must follow the dot",
		"where.tenant=7&where.TENANT=7":      "two spellings",
		"tables=docs&where.tags=a":           "where.tags: a column of type",
		"tables=docs&where.extra=1":          "jsonb cannot be filtered",
		"tables=docs&where.relation=users":   "regclass cannot be filtered",
	} {
		wantError(t, s.refusal(query), reader.CodeBadRequest, mentions)
	}
}

func TestRowsEnterAndLeaveWithoutTheirOtherSide(t *testing.T) {
	t.Parallel()
	s := newStore(t, orders, "docs")
	all, deletes := s.subscribe("where.Tenant=7&include=old,commits"), s.subscribe("where.tenant=7&ops=delete")
	s.write("INSERT INTO docs VALUES (1, 7, 'mine'), (2, 8, 'theirs'), (3, NULL, 'theirs')")
	s.write("UPDATE docs SET tenant = 15 - tenant, body = CASE tenant WHEN 8 THEN 'mine' ELSE 'theirs' END")
	s.write("DELETE FROM docs WHERE id <> 2")
	s.write("UPDATE docs SET body = 'still mine'; DELETE FROM docs")

	const want = "insert 1, commit 1, delete 1, insert 2, commit 4, update 2, delete 2, commit 9"
	if got := transcript(drainOneByOne(t, all)); got != want {
		t.Errorf("the messages are\n%s, want\n%s", got, want)
	}
	for _, m := range all.Messages {
		if strings.Contains(string(m.Old)+string(m.Data), "theirs") || m.Op == "delete" && !strings.Contains(string(m.Old), "mine") {
			t.Errorf("%s %v goes from %s to %s", m.Op, m.Key, m.Old, m.Data)
		}
	}
	wantTranscript(t, deletes, "delete 1, delete 2")
}

func TestRowThatTheWritersOwnTriggerReplacesLeavesTheFilter(t *testing.T) {
	t.Parallel()
	putBack := meddler("DELETE", "INSERT INTO docs VALUES (OLD.id, 8)")
	for name, tc := range map[string]struct{ schema, writes string }{
		"put back":                 {putBack, "DELETE FROM docs"},
		"put back at serializable": {putBack, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; DELETE FROM docs"},
		"moved and deleted":        {meddler("UPDATE", "DELETE FROM docs WHERE tenant = 8"), "UPDATE docs SET tenant = 8"},
		"its key taken":            {meddler("UPDATE", "INSERT INTO docs VALUES (OLD.id, 8)"), "UPDATE docs SET id = 2"},
		"replaced in one statement": {
			"", "INSERT INTO docs VALUES (5, 7); WITH gone AS (DELETE FROM docs RETURNING id) INSERT INTO docs SELECT id, 8 FROM gone",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, orders+"INSERT INTO docs VALUES (1, 7);"+tc.schema, "docs")
			clients := map[int]*readertest.Client{7: s.subscribe("from=snapshot&where.tenant=7").Drain(), 8: s.subscribe("from=snapshot&where.tenant=8").Drain()}
			s.write(tc.writes)
			for tenant, client := range clients {
				must(t, client.Drain().Rows.Differs(s.RowsWhere(fmt.Sprint("tenant = ", tenant), "public.docs", "id")))
			}
		})
	}
}

func TestFilteredSnapshotUsesAnIndexOrMovesInShortReads(t *testing.T) {
	t.Parallel()
	const rows = `CREATE TABLE docs (shelf int, id text, tenant int, PRIMARY KEY (shelf, id));
		INSERT INTO docs SELECT n / 50000, CASE n % 20000 WHEN 0 THEN 'mine-' ELSE 'theirs-' END || n, CASE n % 20000 WHEN 0 THEN 7 ELSE 8 END FROM generate_series(1, 60000) n;`
	for index, isUsed := range map[string]bool{"(tenant)": true, "USING hash (tenant) WHERE tenant <> 8": false, "(tenant, shelf, id)": true, "(id, tenant)": false} {
		t.Run(index, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, rows+"CREATE INDEX ON docs "+index, "docs")
			client := s.subscribe("from=snapshot&where.tenant=7")
			for client.State == driver.More {
				before := client.At.Place
				must(t, client.Read(1<<20, 100))
				raw, _ := base64.RawURLEncoding.DecodeString(client.Cursor)
				if client.At.Compare(before) <= 0 || bytes.Contains(raw, []byte("theirs")) {
					t.Fatalf("the cursor went from %v to %q", before, raw)
				}
				if client.Reads%2 == 0 {
					must(t, client.Reconnect())
				}
			}
			must(t, client.Rows.Differs(s.RowsWhere("tenant = 7", "public.docs", "shelf", "id")))
			if isUsed != (client.Reads == 1) {
				t.Errorf("it took %d reads", client.Reads)
			}
		})
	}
}

func TestLargeTenantsSnapshotIsWhole(t *testing.T) {
	t.Parallel()
	s := newStore(t, orders+"INSERT INTO docs SELECT n, n % 8 / 7, n % 1000 FROM generate_series(1, 24000) n; CREATE INDEX ON docs (tenant)", "docs")
	for _, index := range []string{"", "CREATE INDEX ON docs (tenant, id)"} {
		s.Do(index)
		client := s.subscribe("from=snapshot&where.tenant=0&where.body=1,2").Drain()
		must(t, client.Rows.Differs(s.RowsWhere("tenant = 0 AND body IN ('1', '2')", "public.docs", "id")))
	}
}

func TestSealedKeyCannotBeAltered(t *testing.T) {
	t.Parallel()
	s := newStore(t, orders+"INSERT INTO docs SELECT generate_series(1, 3000), 8", "docs")
	client := s.subscribe("from=snapshot&where.tenant=7")
	must(t, client.Read(1<<20, 100))
	unfiltered := s.subscribe("cursor=" + client.Cursor).Drain()
	if got := len(unfiltered.Entries); got == 0 || got == 3000 {
		t.Errorf("without the filter, %d rows follow the cursor", got)
	}
	client.At.Detail += "x"
	wantError(t, client.Read(1<<20, 100), reader.CodeBadRequest, "cursor: it is damaged")
}

func TestFilterOutlastsDDLOrIsTold(t *testing.T) {
	t.Parallel()
	s := newStore(t, orders, "docs")
	client := s.subscribe("where.tenant=7")
	s.write("ALTER TABLE docs ADD note text, ALTER tenant TYPE numeric(9, 2); INSERT INTO docs VALUES (1, 7), (2, 70)")
	wantTranscript(t, client, "insert 1")
	s.write("ALTER TABLE docs RENAME tenant TO owner; INSERT INTO docs VALUES (3, 7)")
	wantError(t, client.TryDrain(), reader.CodeBadRequest, "where.tenant: public.docs has no such column")

	delete(client.Request, "where.tenant")
	client.Request["where.owner"] = []string{"7"}
	wantTranscript(t, client.Resume(), "insert 1, insert 3")
	s.write("INSERT INTO docs VALUES (4, 8); DROP TABLE docs")
	wantError(t, cmp.Or(client.Reconnect(), client.TryDrain()), reader.CodeGenerationChanged, "dropped")
}

func TestChangesWithoutOldValuesCannotBeFiltered(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	s := &store{Database: db, t: t, source: changelog.New(db.Pool, changelog.Options{})}
	s.Do(orders + "CREATE TABLE later (LIKE docs INCLUDING ALL)")
	db.InstallFormat(1)
	s.Do("SELECT pgfeed.track('docs', NULL)")
	s.Do("INSERT INTO docs VALUES (1, 7); SELECT pgfeed.sequence_changes(100)")
	s.Do("UPDATE docs SET tenant = 8")
	must(t, migrations.Up(t.Context(), s.Pool, migrations.Table))
	s.track("later")
	s.write("INSERT INTO later VALUES (1, 7)")

	if refusal := wantError(t, s.refusal("from=oldest&where.tenant=7"), reader.CodeHistoryUnavailable, "old values"); refusal.Oldest != 2 {
		t.Errorf("the oldest is %d", refusal.Oldest)
	}
	// This change was still in the inbox during the upgrade.
	waiting := s.subscribe("where.tenant=7&after_seq=1&generation=" + s.subscribe("").Generation)
	wantError(t, waiting.TryDrain(), reader.CodeHistoryUnavailable, "up to local_seq 2")
	wantTranscript(t, s.subscribe("from=oldest&tables=later&where.tenant=7"), "insert 1")
	wantTranscript(t, s.subscribe("from=snapshot&tables=docs&where.tenant=8"), "snapshot 1")
}

func TestShortFilterCannotBecomeHuge(t *testing.T) {
	t.Parallel()
	s := newStore(t, "CREATE TABLE docs (id int PRIMARY KEY, price numeric, body text)", "docs")
	list := func(format string, count int) string {
		values := make([]string, count)
		for i := range values {
			values[i] = fmt.Sprintf(format, i+1)
		}
		return strings.Join(values, ",")
	}
	for _, format := range []string{"%de131000", "%de-16000"} {
		wantError(t, s.refusal("where.price="+list(format, 1000)), reader.CodeBadRequest, "give all its digits")
	}
	client := s.subscribe("where.price=1e77,1" + strings.Repeat("0", 500))
	s.write("INSERT INTO docs VALUES (1, 1e77), (2, 1e500), (3, 1)")
	wantTranscript(t, client, "insert 1, insert 2")

	// The index has a key for each combination of values.
	opened, err := readertest.OpenReader(s.source, reader.Request{"where.id": {list("%d", 1000)}, "where.body": {strings.Repeat("x", 1<<20)}})
	must(t, err)
	_, err = opened.Start(t.Context())
	must(t, err)
	if keys := opened.Matcher().Index.Keys; len(keys) < 2 || len(strings.Join(keys, "")) > 100*len(keys) {
		t.Errorf("the index has %d keys of %d bytes", len(keys), len(strings.Join(keys, "")))
	}
}
