package changelog_test

import (
	"cmp"
	"math"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

func TestEachChangeIsFilteredInItsOwnShape(t *testing.T) {
	t.Parallel()
	const insert = "INSERT INTO docs VALUES "
	for name, tc := range map[string]struct{ column, where, writes, want string }{
		"renamed and renamed back": {
			"tenant int", "tenant=7",
			insert + "(1, 7); ALTER TABLE docs RENAME tenant TO owner;" + insert + "(2, 7), (3, 7), (9, 8); ALTER TABLE docs RENAME owner TO tenant;" + insert + "(4, 7)",
			"insert 1, insert 2, insert 3, insert 4",
		},
		"replaced by a new column": {
			"tenant int", "tenant=7",
			insert + "(1, 7); ALTER TABLE docs RENAME tenant TO was; DELETE FROM docs; ALTER TABLE docs ADD tenant int; ALTER TABLE docs DROP was;" + insert + "(2, 7)",
			"insert 1, delete 1, insert 2",
		},
		"by its new name": {"tenant int", "owner=7", insert + "(1, 7), (9, 8); ALTER TABLE docs RENAME tenant TO owner;" + insert + "(2, 7)", "insert 1, insert 2"},
		"names swapped": {
			"a int, b int", "a=7",
			insert + "(1, 7, 8), (9, 8, 7); ALTER TABLE docs RENAME a TO c; ALTER TABLE docs RENAME b TO a;" + insert + "(8, 7, 8), (2, 8, 7)", "insert 1, insert 2",
		},
		"from date to timestamptz": {
			"day date", "day=2026-01-31",
			"SET LOCAL TimeZone = UTC;" + insert + "(1, '2026-01-31'), (9, '2026-02-01'); ALTER TABLE docs ALTER day TYPE timestamptz;" + insert + "(2, '2026-01-31')",
			"insert 1, insert 2",
		},
		"from text to a number": {
			"n text", "n=007", insert + "(1, '007'), (9, '7'); ALTER TABLE docs ALTER n TYPE int USING n::int;" + insert + "(2, 7)", "insert 1, insert 2",
		},
		"a value that the earlier type lacks": {
			"n int", "n=7,9999999999", insert + "(1, 7); ALTER TABLE docs ALTER n TYPE bigint;" + insert + "(2, 9999999999), (9, 8)", "insert 1, insert 2",
		},
		"an enum that is gone": {
			"mood mood", "mood=sad", insert + "(1, 'sad'), (9, 'glad'); ALTER TABLE docs ALTER mood TYPE text; DROP TYPE mood;" + insert + "(2, 'sad')", "insert 1, insert 2",
		},
		"a column that was added": {"n int", "tenant=7", insert + "(9, 7); ALTER TABLE docs ADD tenant int;" + insert + "(1, 8, 7)", "insert 1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TABLE docs (id int PRIMARY KEY, "+tc.column+")", "docs")
			before := s.subscribe("").Cursor
			s.write(tc.writes)
			for _, start := range []string{"from=oldest", "cursor=" + before} {
				wantTranscript(t, s.subscribe(start+"&tables=docs&where."+tc.where), tc.want)
				wantTranscript(t, drainOneByOne(t, s.subscribe(start+"&where."+tc.where)), tc.want)
			}
		})
	}
}

func TestRenameEndsAFilterAlsoBeforeAnAuditHasSeenIt(t *testing.T) {
	t.Parallel()
	s := newStore(t, orders, "docs")
	client := s.subscribe("tables=docs&where.tenant=7")
	s.Do("INSERT INTO docs VALUES (1, 7); ALTER TABLE docs RENAME tenant TO owner; INSERT INTO docs VALUES (2, 7)")
	_, err := s.source.(driver.Settler).SettledHead(t.Context())
	must(t, err)
	if wantError(t, client.TryDrain(), reader.CodeBadRequest, "where.tenant"); transcript(client) != "insert 1" {
		t.Errorf("it has had %s", transcript(client))
	}
}

func TestColumnThatIsDroppedAndAddedAgainHidesNoDelete(t *testing.T) {
	t.Parallel()
	s := newStore(t, orders, "docs")
	s.write("INSERT INTO docs VALUES (1, 7); ALTER TABLE docs DROP tenant; DELETE FROM docs; ALTER TABLE docs ADD tenant int")
	wantError(t, s.subscribe("from=oldest&where.tenant=7").TryDrain(), reader.CodeBadRequest, "logged without that column")
}

func TestChangeThatCannotBeFilteredIsRefused(t *testing.T) {
	t.Parallel()
	s := newStore(t, orders)
	s.track("docs", "body")
	s.write("INSERT INTO docs VALUES (1, 7)")
	s.track("docs", "body", "tenant")
	s.write("INSERT INTO docs VALUES (2, 7)")
	wantError(t, s.subscribe("from=oldest&where.tenant=7").TryDrain(), reader.CodeBadRequest, "logged without that column")
	wantTranscript(t, s.subscribe("from=snapshot&where.tenant=7"), "snapshot 1, snapshot 2")
}

func TestTableThatIsTrackedLaterJoinsAFilterOrLacksIt(t *testing.T) {
	t.Parallel()
	s := newStore(t, orders+notes+"CREATE TABLE later (id int PRIMARY KEY, tenant text)", "docs")
	client := s.subscribe("where.tenant=007")
	s.track("notes")
	s.track("later")
	s.write("INSERT INTO notes VALUES (9); INSERT INTO later VALUES (8, '7'), (1, '007'); INSERT INTO docs VALUES (2, 7)")
	wantTranscript(t, client, "insert 1, insert 2")
}

func TestCopyIsToldOfDDLThatChangesItsRows(t *testing.T) {
	t.Parallel()
	const schema = `CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE docs (id int PRIMARY KEY, body varchar(5), n int, mood mood);
		INSERT INTO docs VALUES (1, 'a', 1, 'sad');` + notes
	for ddl, isTold := range map[string]bool{
		"ALTER TABLE docs ADD extra int DEFAULT 7":                        true,
		"ALTER TABLE docs ADD extra float8 DEFAULT random()":              true,
		"ALTER TABLE docs ALTER n TYPE int USING 2 * n":                   true,
		"ALTER TABLE docs ALTER n TYPE bigint USING 100 * n":              true,
		"ALTER TABLE docs ALTER body TYPE varchar(9) USING upper(body)":   true,
		"ALTER TABLE docs DROP n":                                         true,
		"ALTER TABLE docs DROP n; ALTER TABLE docs ADD n int":             true,
		"ALTER TABLE docs RENAME n TO count":                              true,
		"ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'":                    true,
		"ALTER TABLE docs ADD extra int":                                  false,
		"ALTER TABLE docs ADD extra int, ALTER n SET DEFAULT 3":           false,
		"ALTER TABLE docs ALTER body TYPE text":                           false,
		"ALTER TABLE docs ALTER n SET NOT NULL; CREATE INDEX ON docs (n)": false,
		"ALTER TYPE mood ADD VALUE 'glad'":                                false,
		"ALTER TABLE notes ADD extra int DEFAULT 7":                       false,
		"VACUUM FULL docs":                                                false,
	} {
		t.Run(ddl, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, schema, "docs", "notes")
			const copyOfDocs = "from=snapshot&tables=docs"
			copied, withResets, withSchema := s.subscribe(copyOfDocs).Drain(), s.subscribe(copyOfDocs+"&include=resets").Drain(), s.subscribe(copyOfDocs+"&include=schema").Drain()
			plain := s.subscribe("tables=docs")
			s.write("UPDATE docs SET id = id")
			copied.Drain()
			s.Do(ddl)
			s.write("UPDATE docs SET id = id")

			if err := cmp.Or(copied.Reconnect(), copied.TryDrain()); isTold {
				wantError(t, err, reader.CodeGenerationChanged, "public.docs was altered")
			} else {
				must(t, err)
			}
			if got := transcript(withResets.Resume()); strings.Contains(got, "reset public.docs") != isTold {
				t.Errorf("with resets came %s", got)
			}
			if got := transcript(withSchema.Resume()); strings.Count(got, "schema") > 1 || isTold && !strings.Contains(got, "schema") {
				t.Errorf("with schema came %s", got)
			}
			wantTranscript(t, plain, "update 1, update 1")
		})
	}
}

func TestSnapshotIsLiveOnlyAfterAllThatItsRowsShow(t *testing.T) {
	t.Parallel()
	s := newStore(t, docs+"INSERT INTO docs VALUES (1, '10'), (2, '0')", "docs")
	client := s.subscribe("from=snapshot")
	must(t, client.Read(1, math.MaxInt))
	// No server has numbered this transfer yet, and the snapshot sees only its second half.
	s.Do("UPDATE docs SET body = '5'")
	s.wantDocs(client)
	if client.State != driver.AtTip {
		t.Errorf("the state is %d", client.State)
	}
}

func TestListOfColumnsGainsOneWithoutALoss(t *testing.T) {
	t.Parallel()
	s := newStore(t, users)
	s.track("users", "name")
	client, copied := s.subscribe("include=schema"), s.subscribe("from=snapshot").Drain()
	s.write("INSERT INTO users VALUES (1, 'ann', 'first'); UPDATE users SET password_hash = 'second'")
	s.track("users", "name", "password_hash")
	s.write("UPDATE users SET password_hash = 'third'")
	wantTranscript(t, client, "insert 1, schema [{id integer} {name text} {password_hash text}], update 1")
	wantError(t, copied.TryDrain(), reader.CodeGenerationChanged, "was altered")
}

func TestColumnThatTakesAListedNameIsALoss(t *testing.T) {
	t.Parallel()
	const add, rename = "ALTER TABLE users ADD fresh text; UPDATE users SET fresh = name", "ALTER TABLE users RENAME fresh TO name"
	for name, steps := range map[string][]string{
		"step by step":     {add, "ALTER TABLE users DROP name", rename},
		"at once":          {add + "; ALTER TABLE users DROP name;" + rename},
		"by way of a swap": {add, "ALTER TABLE users RENAME name TO stale", rename},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, users+"INSERT INTO users VALUES (1, 'ann')")
			s.track("users", "name")
			client := s.subscribe("")
			for _, step := range steps {
				s.write(step)
			}
			s.write("UPDATE users SET name = 'anne'")
			wantError(t, client.TryDrain(), reader.CodeGenerationChanged, "another column has taken the name of name")
			if got := transcript(client); got != "" || !strings.Contains(s.tables()[0].State(), "without the new column that is named name") {
				t.Errorf("the client has had %q, and the table is %s", got, s.tables()[0].State())
			}
			s.track("users", "name")
			client = s.subscribe("")
			s.write("UPDATE users SET name = 'annie'")
			if got := client.Drain().Messages; len(got) != 1 || string(got[0].Data) != `{"id":1,"name":"annie"}` || !isLogged(s.tables()[0]) {
				t.Errorf("once it is listed, the client has %s and the table is %s", transcript(client), s.tables()[0].State())
			}
		})
	}
}

func TestCitextAndCollationsAreComparedAsPostgresDoes(t *testing.T) {
	t.Parallel()
	for _, locale := range []string{"C", "C.UTF-8"} {
		s := newStoreIn(t, pgtest.NewWith(t, "ENCODING UTF8 LOCALE '"+locale+"'"), "CREATE EXTENSION citext; CREATE TABLE docs (id int PRIMARY KEY, who citext)", "docs")
		s.write("INSERT INTO docs VALUES (1, 'Émile'), (2, 'émile'), (3, 'éMILE'), (4, 'Emile'); INSERT INTO docs SELECT n, n::text FROM generate_series(5, 20) n")
		for _, start := range []string{"oldest", "snapshot"} {
			must(t, s.subscribe("where.who=%C3%A9mile&from="+start).Drain().Rows.Differs(s.RowsWhere("who = 'émile'", "public.docs", "id")))
		}
		if s.HasICU() {
			s.Do("CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false); ALTER TABLE docs ADD mail text COLLATE caseless")
			wantError(t, s.refusal("where.mail=ann"), reader.CodeBadRequest, "collation is not deterministic")
		}
	}
}
