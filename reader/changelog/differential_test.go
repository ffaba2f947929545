package changelog_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/internal/test/readertest"
	"github.com/pgfeed/pgfeed/reader/changelog"
)

// samples has some values of each type, as SQL.
var samples = map[string][]string{
	"bool": {"true", "false"}, "int2": {"-32768", "7"}, "int4": {"0", "2147483647"}, "int8": {"9007199254740993"}, "oid": {"4294967295"},
	"numeric": {"1.50", "'NaN'", "'-Infinity'", "1e40", "-0.000"}, "float4": {"0.1", "'Infinity'", "'-0'"}, "float8": {"1e100", "'NaN'", "5e-324", "0.1::float8 + 0.2"},
	"money": {"1234.5", "-1"}, "text": {`''`, `'NULL'`, `E'a"b\\c\n\t\r\b\f\001\037\177'`, `'{é, €}'`, `' padded '`, "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)"},
	"varchar(9)": {"'a,b'"}, "char(4)": {"'ab'", "''"}, `"char"`: {"'x'"}, "name": {"'pg'"}, "bytea": {`'\x00ff22'`, "''"}, "uuid": {"'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'"},
	"date": {"'2026-01-31'", "'infinity'", "'0044-03-15 BC'", "'12345-01-01'"}, "time": {"'24:00'", "'01:02:03.000004'"}, "timetz": {"'01:02+05:30'"},
	"timestamp":   {"'2026-01-31 12:00:00.5'", "'-infinity'", "'0044-03-15 12:00 BC'"},
	"timestamptz": {"'2026-01-31 12:00:00.123456+05:45'", "'infinity'", "'0044-03-15 12:00+00 BC'", "'1800-01-01 00:00'"},
	"interval":    {"'1 year -2 days 03:00:00.5'", "'0'"}, "json": {`E'{"a" :\n [1, 2.0], "a": null}'`, `'"\u0000"'`, "'null'"}, "jsonb": {`'{"b": 1e3, "a": "é\n"}'`, "'null'", "'[]'"},
	"jsonpath": {`'$.a[*] ? (@ == "x")'`}, "inet": {"'10.0.0.1/8'", "'::1'"}, "cidr": {"'10.0.0.0/8'"}, "macaddr": {"'08:00:2b:01:02:03'"}, "macaddr8": {"'08:00:2b:01:02:03:04:05'"},
	"bit(3)": {"B'101'"}, "varbit": {"B''"}, "tsvector": {`'a:1 ''b c'':2A'`}, "tsquery": {"'a & !b'"}, "pg_lsn": {"'1/A'"}, "tid": {"'(1,2)'"}, "xid8": {"'7'"},
	"pg_snapshot": {"'10:20:14'"}, "regclass": {"'pg_class'", "'docs'"}, "regtype": {"'int'"},
	"point": {"'(0.1,2)'"}, "line": {"'{1,2,3}'"}, "lseg": {"'((0,0),(1,1))'"}, "box": {"'((0,0),(1,1))'"}, "path": {"'[(0,0),(1,1)]'"}, "polygon": {"'((0,0),(1,1),(1,0))'"}, "circle": {"'<(0,0),0.1>'"},
	"int4range": {"'[1,5]'", "'empty'"}, "numrange": {"'(,1.50]'"}, "tstzrange": {"'[2026-01-01 00:00+03,)'"}, "daterange": {"'[2026-01-01,2026-02-01)'"}, "int4multirange": {"'{[1,2),[5,9)}'"},
	"mood": {"'sad'", `'so "so"'`}, "positive": {"5"}, "stamps": {"ARRAY['2026-01-31 12:00+01'::timestamptz, NULL]"}, "flag": {"true"},
}

// The WAL does not describe these, so their tables go back to triggers.
var undescribed = map[string][]string{
	"pair": {`ROW(1, 'a "b"', '2026-01-31 12:00+01')`, "ROW(NULL, NULL, NULL)"}, "int2vector": {"'1 2'"},
}

const differentialSQL = `
	CREATE TYPE mood AS ENUM ('sad', 'so "so"'); CREATE TYPE pair AS (n int, label text, at timestamptz);
	CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE DOMAIN stamps AS timestamptz[]; CREATE DOMAIN flag AS bool;
	CREATE TABLE docs (id int PRIMARY KEY, body text);
	CREATE TABLE "Odd ""é""" (id int, "a key" timestamptz DEFAULT '2026-01-31 12:00+01', b bool DEFAULT true, body text, PRIMARY KEY (b, id, "a key"));
	CREATE TABLE users (id int PRIMARY KEY, body text, secret text DEFAULT 'hush');
	CREATE TABLE derived (id int PRIMARY KEY, body text, twice int GENERATED ALWAYS AS (id * 2) STORED);
	CREATE TABLE parts (id int PRIMARY KEY, body text) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF parts FOR VALUES FROM (MINVALUE) TO (10);
	CREATE TABLE high (body text, id int NOT NULL) PARTITION BY HASH (id);
	CREATE TABLE high_0 PARTITION OF high FOR VALUES WITH (MODULUS 1, REMAINDER 0);
	ALTER TABLE parts ATTACH PARTITION high FOR VALUES FROM (10) TO (1000)`

// scribe makes up statements, and knows enough of the tables that most of them succeed.
type scribe struct {
	*rand.Rand
	// columns has the names and the types of those that DDL has added.
	columns map[string]map[string]string
	made    int
}

var scribed = []string{"docs", `"Odd ""é"""`, "users", "derived", "parts"}

func pickOf[T any](s *scribe, choices []T) T { return choices[s.IntN(len(choices))] }

func (s *scribe) value(typ string) string {
	element, isArray := strings.CutSuffix(typ, "[]")
	one := func() string {
		if s.IntN(6) == 0 {
			return "NULL::" + element
		}
		return fmt.Sprintf("(%s)::%s", pickOf(s, slices.Concat(samples[element], undescribed[element])), element)
	}
	switch shape := s.IntN(5); {
	case !isArray:
		return one()
	case shape == 0:
		return "'{}'"
	case shape == 1:
		return fmt.Sprintf("ARRAY[[%s, %s], [%s, %s]]", one(), one(), one(), one())
	case shape == 2:
		return fmt.Sprintf("array_fill(%s, '{2}', '{-1}')", one())
	}
	return fmt.Sprintf("ARRAY[%s, %s]", one(), one())
}

func (s *scribe) write() string {
	table, id := pickOf(s, scribed), s.IntN(20)
	names, values := []string{"body"}, []string{s.value("text")}
	for _, name := range slices.Sorted(maps.Keys(s.columns[table])) {
		if s.IntN(3) > 0 {
			names, values = append(names, name), append(values, s.value(s.columns[table][name]))
		}
	}
	switch s.IntN(12) {
	case 0:
		return fmt.Sprintf("DELETE FROM %s WHERE id >= 0 AND id %% 7 = %d", table, id%7)
	case 1:
		return fmt.Sprintf("UPDATE %s SET id = %d WHERE id = %d AND NOT EXISTS (SELECT FROM %[1]s WHERE id = %[2]d)", table, id, s.IntN(20))
	case 2:
		// It leaves what is in TOAST as it is.
		return fmt.Sprintf("UPDATE %s SET id = id WHERE id < %d", table, id)
	case 3:
		return fmt.Sprintf("UPDATE users SET secret = md5(secret) WHERE id >= 0; INSERT INTO high (id) VALUES (%d) ON CONFLICT DO NOTHING", 10+id)
	case 4, 5, 6:
		return fmt.Sprintf("UPDATE %s SET (%s) = ROW(%s) WHERE id >= 0 AND id %% 3 = %d", table, strings.Join(names, ", "), strings.Join(values, ", "), id%3)
	}
	return fmt.Sprintf("INSERT INTO %s (id, %s) VALUES (%d, %s) ON CONFLICT DO NOTHING", table, strings.Join(names, ", "), id, strings.Join(values, ", "))
}

func (s *scribe) add(table, typ string) string {
	s.made++
	name := fmt.Sprintf(`"c%dé"`, s.made)
	s.columns[table][name] = typ
	return fmt.Sprintf("ALTER TABLE %s ADD %s %s", table, name, typ)
}

// alter gives no table a column that the WAL does not describe.
func (s *scribe) alter() string {
	table := pickOf(s, scribed)
	names := slices.Sorted(maps.Keys(s.columns[table]))
	if len(names) == 0 || s.IntN(3) == 0 {
		return s.add(table, pickOf(s, slices.Sorted(maps.Keys(samples)))) + pickOf(s, []string{"", " DEFAULT NULL"})
	}
	name := pickOf(s, names)
	typ := s.columns[table][name]
	switch s.made++; s.IntN(7) {
	case 0:
		delete(s.columns[table], name)
		return fmt.Sprintf("ALTER TABLE %s DROP %s", table, name)
	case 1:
		return fmt.Sprintf("ALTER TABLE %s DROP %s, ADD %[2]s %s", table, name, typ)
	case 2:
		s.columns[table][name] = "text"
		return fmt.Sprintf("ALTER TABLE %s ALTER %s TYPE text USING 'new'", table, name)
	case 3:
		return fmt.Sprintf("ALTER TABLE %s ADD filled%d text DEFAULT 'all'", table, s.made)
	case 4:
		return "TRUNCATE " + pickOf(s, []string{table, "low"})
	case 5:
		// The listed column takes the hidden one's name, and gives it back.
		return "ALTER TABLE users RENAME body TO spare; ALTER TABLE users RENAME secret TO body; ALTER TABLE users RENAME spare TO secret; UPDATE users SET secret = 'shown' WHERE id >= 0;" +
			"ALTER TABLE users RENAME secret TO spare; ALTER TABLE users RENAME body TO secret; ALTER TABLE users RENAME spare TO body"
	}
	renamed := fmt.Sprint("r", s.made)
	delete(s.columns[table], name)
	s.columns[table][renamed] = typ
	return fmt.Sprintf("ALTER TABLE %s RENAME %s TO %s", table, name, renamed)
}

func (s *scribe) context() string {
	return "SET LOCAL pgfeed.context = " + pickOf(s, []string{`'{"user":7}'`, `'é "not" JSON'`, "''"})
}

func (s *scribe) transaction() []string {
	statements := []string{"BEGIN", pickOf(s, []string{
		"SELECT", "SET LOCAL TimeZone = 'Asia/Kathmandu'; SET LOCAL DateStyle = 'SQL, DMY'; SET LOCAL bytea_output = escape; SET LOCAL extra_float_digits = -3; SET LOCAL IntervalStyle = iso_8601",
	})}
	for range 1 + s.IntN(6) {
		switch s.IntN(14) {
		case 0, 1:
			statements = append(statements, s.alter())
		case 2, 3:
			statements = append(statements, s.context())
		case 4:
			statements = append(statements, "SAVEPOINT s", s.context(), s.write(), pickOf(s, []string{"ROLLBACK TO s", "RELEASE s"}))
		default:
			statements = append(statements, s.write())
		}
	}
	if s.IntN(8) == 0 {
		return []string{strings.Join(append(statements, "PREPARE TRANSACTION 'p'"), ";"), "COMMIT PREPARED 'p'"}
	}
	return []string{strings.Join(append(statements, "COMMIT"), ";")}
}

// members spells a row whatever the order of its columns, which for a trigger is the partition's.
func members(row json.RawMessage) string {
	var parsed map[string]json.RawMessage
	if err := json.Unmarshal(row, &parsed); err != nil {
		return string(row)
	}
	return fmt.Sprintf("%s", parsed)
}

func spellMessage(m ledger.Message) string {
	return fmt.Sprintf("%s %s %s %v %d in %d\ndata %s\nold %s\ncontext %s %v %s", m.Type, m.Table, m.Op, m.Key, m.LocalSeq, m.Tx, members(m.Data), members(m.Old), m.Context, m.Columns, m.Reason)
}

func wantSameMessages(t *testing.T, byTriggers, fromWAL *readertest.Client) {
	t.Helper()
	want, got := byTriggers.Drain().Messages, fromWAL.Drain().Messages
	for i := range max(len(want), len(got)) {
		if i >= min(len(want), len(got)) {
			t.Fatalf("triggers give %d messages and the WAL %d. The next is %s", len(want), len(got), spellMessage(slices.Concat(want[i:], got[i:])[0]))
		}
		if spellMessage(got[i]) != spellMessage(want[i]) {
			a, b, same := spellMessage(got[i]), spellMessage(want[i]), 0
			for same < min(len(a), len(b)) && a[same] == b[same] {
				same++
			}
			from := max(0, same-40)
			t.Fatalf("message %d, %.60q, has from the WAL\n%.300s\nand by triggers\n%.300s", i, a, a[from:], b[from:])
		}
	}
}

func TestClientsCannotTellTheCapturesApart(t *testing.T) {
	t.Parallel()
	pgtest.OnlyWithTriggers(t)
	pgtest.Seeds(t, 3, func(t *testing.T, random *rand.Rand) {
		// With only index scans, a statement changes its rows in the same order in both.
		server := pgtest.Own(t, "max_prepared_transactions=2", "enable_seqscan=off", "enable_bitmapscan=off", "jit=off")
		encoding := pickOf(&scribe{Rand: random}, []string{"UTF8", "UTF8", "WIN1252", "SQL_ASCII"})
		var stores [2]*store
		for i := range stores {
			stores[i] = newStoreIn(t, pgtest.NewInWith(t, server, "LOCALE 'C' ENCODING "+encoding), differentialSQL, scribed...)
			stores[i].track("users", "body")
			stores[i].sequence()
		}
		byTriggers, fromWAL := stores[0], stores[1].useWAL()
		// The slot is read only when the inbox is, so that both meet the same catalog.
		run := func(statements ...string) {
			fromWAL.stopStream()
			for _, s := range stores {
				for _, statement := range statements {
					if _, err := s.Exec(t.Context(), statement); err != nil {
						t.Fatalf("%v in %s", err, statement)
					}
				}
			}
			fromWAL.stream()
			byTriggers.sequence()
			fromWAL.sequence()
		}
		s := &scribe{Rand: random, columns: map[string]map[string]string{}}
		for _, table := range scribed {
			s.columns[table] = map[string]string{}
		}
		// Each type is there from the start, alone and in an array.
		var setUp []string
		for _, typ := range slices.Sorted(maps.Keys(samples)) {
			setUp = append(setUp, s.add("docs", typ))
			if typ != "stamps" {
				setUp = append(setUp, s.add(pickOf(s, scribed[:2]), typ+"[]"))
			}
		}
		run(strings.Join(setUp, ";"))

		const rounds = 14
		for round := range rounds {
			var statements []string
			for range 1 + s.IntN(8) {
				statements = append(statements, s.transaction()...)
			}
			switch round {
			case 3:
				statements = append(statements, "CREATE TABLE later PARTITION OF parts FOR VALUES FROM (1000) TO (2000); INSERT INTO later (id) VALUES (1000); UPDATE parts SET body = 'new' WHERE id = 1000")
			case 5:
				statements = append(statements, "ALTER TYPE mood ADD VALUE 'glad'", "UPDATE later SET id = 1001", "INSERT INTO docs (id) SELECT generate_series(100, 4500); DELETE FROM docs WHERE id >= 100")
			case rounds - 3:
				statements = append(statements, s.add("parts", "pair[]")+";"+s.add("parts", "int2vector")+";"+s.add("parts", "pair"), "ALTER TABLE docs ADD half numeric GENERATED ALWAYS AS (id / 2.0) STORED")
				for range 20 {
					statements = append(statements, s.context()+";"+s.write())
				}
			case rounds - 4:
				for _, table := range fromWAL.tables() {
					if (table.Capture == "wal") == (table.Name == "public.derived") {
						t.Errorf("%s is %s", table.Name, table.State())
					}
				}
			}
			run(statements...)
		}

		// An audit takes the tables in any order.
		requests := []string{"from=oldest&include=old,context,commits,resets", "from=snapshot"}
		for _, table := range scribed {
			requests = append(requests, "from=oldest&include=schema,resets&tables="+url.QueryEscape(table))
		}
		for _, request := range requests {
			wantSameMessages(t, byTriggers.subscribe(request), fromWAL.subscribe(request))
		}
		if got := slices.DeleteFunc(fromWAL.tables(), func(table changelog.Table) bool { return table.Capture == "wal" }); len(got) != 3 {
			t.Errorf("these have their triggers: %+v", got)
		}
	})
}
