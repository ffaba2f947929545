package filter_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

func parseCondition(texts ...string) (filter.Filter, error) {
	return filter.OfRows().Parse(params.Lists{"where": texts})
}

var canonicalConditions = map[string]string{
	"deleted_at is null and (Sender='a' or recipient = 'a')": "deleted_at IS NULL AND (sender = 'a' OR recipient = 'a')",
	"NOT (a < 1 OR b IN (2, 1, 2))":                          "a >= 1 AND b NOT IN (1, 2)",
	"5 > a AND a NOT BETWEEN -1 AND +2.5e3":                  "a < 5 AND (a < -1 OR a > +2.5e3)",
	"not not done and\u00a0x is not true":                    "done = true AND (x <> true OR x IS NULL)",
	`"In" != 'it''s' OR "a""b" IS NOT NULL`:                  `"In" <> 'it''s' OR "a""b" IS NOT NULL`,
	"'x' <> ALL(tags) OR 7 = any (ids)":                      "NOT 'x' = ANY(tags) OR 7 = ANY(ids)",
	"from = 'a' AND to IN ('b', NULL)":                       "from = 'a' AND to = 'b'",
	"a NOT IN (1, NULL) OR a IN ()":                          "FALSE",
	"a NOT IN () AND (true OR b)":                            "TRUE",
}

func TestConditionsHaveOneSpelling(t *testing.T) {
	for typed, want := range canonicalConditions {
		if f, err := parseCondition(typed); err != nil || f.Condition().String() != want {
			t.Errorf("%s is %v, %v; want %s", typed, f, err, want)
		}
	}
	if f, _ := parseCondition("a OR b", "c"); f.Condition().String() != "(a = true OR b = true) AND c = true" {
		t.Errorf("two conditions are %v", f)
	}
}

func TestConditionsAreRefusedWithTheirPlaceAndARemedy(t *testing.T) {
	for typed, want := range map[string]string{
		" ":                                  "it is empty",
		"é = 1 AND":                          "at character 10: a column or a value must come here, and not the end",
		"a = NULL":                           "at character 5: a comparison with NULL is never true; write IS NULL",
		`state = "open"`:                     "at character 9: a column can be compared only with a value",
		"state = ‘open’":                     "plain single quotes",
		"a = 'b":                             `at character 5: "'" cannot stand here; a text needs a second quote`,
		"a == 1":                             "write =",
		"a NOT LIKE 'b%'":                    "patterns cannot be matched",
		"due < current_date":                 "cannot call a function",
		"due < now()":                        "cannot call a function",
		"due < '2024-01-01'::date":           "leave the cast out",
		"due < DATE '2024-01-01'":            "needs no type",
		"to = 0xab":                          "is no number; put it in single quotes",
		"t.a = 1":                            "name the column alone",
		"doc->>'a' = 'b'":                    "generated column",
		"WHERE a = 1":                        "leave the word out",
		"1 = 1":                              "write TRUE",
		"a = $1":                             "no placeholders",
		"a = :sub":                           "only an access rule can use a claim",
		"a IN (SELECT b FROM c)":             "only an access rule can have a subquery",
		"EXISTS (SELECT FROM c)":             "only an access rule can have a subquery",
		"a = '\xff'":                         "not text in UTF-8",
		"a = '" + strings.Repeat("x", 1<<16): "64 KiB",
		strings.Repeat("(", 60_000):          "at character 33: parentheses go at most 32 deep",
		strings.Repeat("a OR ", 256) + "a":   "at most 256 comparisons",
	} {
		_, err := parseCondition(typed)
		if coded, _ := errors.AsType[*reader.Error](err); coded == nil || coded.Field != "where" || !strings.Contains(coded.Message, want) {
			t.Errorf("%.40q gets %v, want %q", typed, err, want)
		}
	}
}

func TestIndexFindsEachAlternative(t *testing.T) {
	f, err := parseCondition("gone IS NULL AND (sender = 'a' OR 'a' = ANY(readers) OR recipient IN ('a', 'b') AND recipient IN ('b', 'c'))")
	pgtest.Must(t, err)
	for data, want := range map[string]bool{
		`{"sender":"a"}`: true, `{"readers":["x",["a"]]}`: true, `{"recipient":"b"}`: true, `{"recipient":"a"}`: false, `{"sender":"b","readers":["b"]}`: false,
	} {
		if row := (filter.Row{Data: data}); f.Match(row) != want || isIndexed(f, row) != want {
			t.Errorf("%s passes: %t, and is found: %t", data, f.Match(row), isIndexed(f, row))
		}
	}
}

func TestTemplatesTakeClaimsAsValues(t *testing.T) {
	const claims = `{"sub":"x' OR 'x'='x","level":3,"ok":true,"teams":["b",7],"none":[],"nulls":["a",null],"meta":{"role":"admin"},"https://x/org":"o","nothing":null,"nan":"NaN"}`
	for typed, want := range map[string]string{
		"owner = :sub": "owner = 'x'' OR ''x''=''x'",
		`org = :"https://x/org" AND team IN :teams`:                  "org = 'o' AND team IN ('7', 'b')",
		"team = ANY(:sub) AND rank <= :level":                        "team = 'x'' OR ''x''=''x' AND rank <= '3'",
		":meta.role = 'admin' OR a":                                  "TRUE",
		":ok AND :level >= 2.5 AND 'b' = ANY(:teams) AND a":          "a = true",
		"a = :missing OR a <> :missing OR NOT :missing":              "FALSE",
		"a NOT IN :missing OR a NOT IN :nulls OR a = :teams":         "FALSE",
		"a <> :meta OR :missing <> 'x' OR :sub > 1":                  "FALSE",
		":missing IS NULL AND :nothing IS NULL AND a NOT IN :none":   "TRUE",
		"NOT :sub OR NOT :level OR :nan >= 3 OR :sub <> 3":           "FALSE",
		"a IN (SELECT b FROM c WHERE d = :missing)":                  "FALSE",
		"a NOT IN (SELECT t.b FROM s.c AS t WHERE d = :level AND e)": "a <> 'SELECT b FROM s.c WHERE d = ''3'' AND e = true'",
		":level IN (SELECT id FROM admins) AND a":                    "a = true",
		"NOT EXISTS (SELECT 1 FROM bans WHERE id = :sub)":            "FALSE",
	} {
		template, err := filter.ParseWhere(typed)
		pgtest.Must(t, err)
		filled, err := template.Fill(claims, func(query filter.Subquery) (filter.Answer, error) {
			return filter.Answer{Values: []string{query.String()}}, nil
		})
		if err != nil || filled.String() != want {
			t.Errorf("%s is %v, %v; want %s", typed, filled, err, want)
		}
	}
	for typed, want := range map[string]string{
		"active": "no column such as", ":role > 'a'": "only as a number", "EXISTS (SELECT FROM m WHERE m.a = 1 AND tasks.b = 1)": "only to its own table",
		"EXISTS (SELECT FROM m JOIN n ON true)": "reads one table", ":sub IN (SELECT * FROM m)": "one column",
		"EXISTS (SELECT FROM m WHERE m.a = tasks.a)": "only to its own table", "auth.uid() = 'x'": "the user's id is :sub",
		":sub = (SELECT a FROM m)": "only IN or EXISTS", ":role = admin": "single quotes",
	} {
		if _, err := filter.ParseWhen(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gets %v, want %q", typed, err, want)
		}
	}
}

func FuzzConditions(f *testing.F) {
	for typed := range canonicalConditions {
		f.Add(typed, `{"a":1,"tags":["x"],"done":true}`)
	}
	f.Add("a IN (SELECT b FROM c WHERE :sub = ANY(d)) OR :x.y IN :z OR NOT EXISTS (SELECT FROM e)", `{"sub":"u","z":[1]}`)
	f.Fuzz(func(t *testing.T, typed, data string) {
		if template, err := filter.ParseWhere(typed); err == nil {
			template.Outline()
			filled, _ := template.Fill(data, func(filter.Subquery) (filter.Answer, error) { return filter.Answer{Values: []string{"v"}}, nil })
			if _, err := parseCondition(filled.String()); err != nil && len(typed)+len(data) < 200 {
				t.Fatalf("%s gets %v", filled, err)
			}
		}
		parsed, err := parseCondition(typed)
		if err != nil {
			if coded, _ := errors.AsType[*reader.Error](err); coded == nil || coded.Field != "where" || len(coded.Message) > 1000 {
				t.Fatalf("the error is %v", err)
			}
			return
		}
		again, err := parseCondition(parsed.Lists()["where"]...)
		row := filter.Row{Data: data}
		if err != nil || !slices.Equal(again.Lists()["where"], parsed.Lists()["where"]) || again.Match(row) != parsed.Match(row) {
			t.Fatalf("%s is read back as %v, %v", parsed.Condition(), again, err)
		}
		if parsed.Match(row) && !isIndexed(parsed, row) {
			t.Fatalf("the index of %s misses %s", parsed.Condition(), data)
		}
	})
}
