package filter_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
	"github.com/pgfeed/pgfeed/reader"
)

var (
	owners = &filter.Field{
		Name: "owners", Columns: []string{"owner"}, Complaint: "is not a name", KeyOf: func(row filter.Row) string { return row.MoreKeys[0] },
		Parse: func(typed string) (filter.Path, bool) {
			return filter.Path{strings.ToLower(typed)}, !strings.Contains(typed, "!")
		},
	}
	calls = &filter.Field{
		Name: "calls", Columns: []string{"module", "func"}, Tag: "c",
		Parse: func(typed string) (filter.Path, bool) { return strings.Split(typed, "::"), true },
	}
	fields = filter.Fields{owners, calls, filter.AnyWhere}
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func tryParse(query string) (filter.Filter, error) {
	values, _ := url.ParseQuery(query)
	lists, err := params.Values(values).Lists(slices.Collect(maps.Keys(values))...)
	if err != nil {
		return nil, err
	}
	return fields.Parse(lists)
}

func parse(t *testing.T, query string) filter.Filter {
	t.Helper()
	f, err := tryParse(query)
	pgtest.Must(t, err)
	return f
}

func rowOf(owner, module, function, data string) filter.Row {
	return filter.Row{Keys: filter.Sorted(calls.AppendKeys(nil, module, function)), MoreKeys: []string{owner}, Data: data}
}

func TestFilterHoldsInAnotherSourceOfItsKind(t *testing.T) {
	same := *owners
	if f := parse(t, "owners=ann"); f.Passes([]string{"bob"}, &same) || !slices.Equal(f.Values(&same), []string{"ann"}) {
		t.Errorf("%s was not found by a copy of its field", f)
	}
}

func TestMatch(t *testing.T) {
	row := rowOf("ann", "coin", "split", `{"to":"bob","amount":7,"is_new":true,"none":null,"items":[{"id":1}],"a*":1,"memo":"a, b"}`)
	for query, want := range map[string]bool{
		"": true, "owners=ANN,bob": true, "owners=bob": false,
		"calls=coin": true, "calls=coin::split": true, "calls=coin::join": false, "calls=split": false,
		"where.to=bob,carol": true, "where.to=Bob": false, "where.amount=7": true, "where.is_new=true": true, "where.items.0.id=1": true,
		`where.none="null"`: false, "where.missing=1": false, `where.items="[{""id"":1}]"`: false, `where.memo="a, b"`: true,
		"where.a*=1": true, "where.t*=bob": false, "owners=ann&calls=coin&where.to=bob": true, "owners=ann&calls=coin&where.to=carol": false,
	} {
		t.Run(query, func(t *testing.T) {
			if got := parse(t, query).Match(row); got != want {
				t.Errorf("got %t", got)
			}
		})
	}
}

func TestComparisons(t *testing.T) {
	for name, test := range map[string]struct {
		comparison          filter.Comparison
		value, equal, other string
	}{
		"exact":       {filter.Exactly, "a", `"a"`, `"a "`},
		"padding":     {filter.IgnoringPadding, "a", `"a  "`, `" a"`},
		"case":        {filter.IgnoringCase, "Ann", `"aNN"`, `"anne"`},
		"scale":       {filter.IgnoringScale, "1.50", `1.500`, `15`},
		"whole scale": {filter.IgnoringScale, "100", `100.00`, `1`},
		"minus zero":  {filter.IgnoringScale, "0", `-0`, `-1`},
		"hexadecimal": {filter.IgnoringCaseOfHex, "0xAB", `"0xab"`, `"ab"`},
	} {
		t.Run(name, func(t *testing.T) {
			f := filter.Filter{filter.InColumn("a.b", []string{test.value}, test.comparison)}
			equal, other := filter.Row{Data: `{"a.b":` + test.equal + `}`}, filter.Row{Data: `{"a.b":` + test.other + `}`}
			if !f.Match(equal) || f.Match(other) || !isIndexed(f, equal) {
				t.Errorf("%s passes: %t, and is found: %t; %s passes: %t", test.equal, f.Match(equal), isIndexed(f, equal), test.other, f.Match(other))
			}
		})
	}
}

func isIndexed(f filter.Filter, row filter.Row) bool {
	maker, keys := filter.Index(f)
	return slices.ContainsFunc(maker.AppendKeys(nil, row), keys.Has)
}

func TestCanonicalText(t *testing.T) {
	const want = `calls=coin&owners=ann&owners=bob&where.memo=%22+a%2Cb%22&where.memo=c`
	for _, query := range []string{want, `where.memo=c , " a,b"&owners=Bob,ANN,bob&calls=coin`} {
		if got := parse(t, query).String(); got != want {
			t.Errorf("%s is spelled %s", query, got)
		}
	}
}

func TestRefusalsNameTheirField(t *testing.T) {
	var many strings.Builder
	for i := range 17 {
		fmt.Fprintf(&many, "&where.%02d=1", i)
	}
	for query, field := range map[string]string{"owners=a!": "owners", "owners=,": "owners", "where.=1": "where.", "where.a=%ff": "where.a", "where.a=%00": "where.a", many.String(): "where.16"} {
		_, err := tryParse(query)
		if coded, _ := errors.AsType[*reader.Error](err); coded == nil || coded.Code != reader.CodeBadRequest || coded.Field != field {
			t.Errorf("%s gets %v", query, err)
		}
	}
}

func TestNarrow(t *testing.T) {
	for name, test := range map[string]struct{ grant, own, want, forbidden string }{
		"it takes what it leaves out": {grant: "owners=ann&where.a=1", own: "calls=coin", want: "calls=coin&owners=ann&where.a=1"},
		"it may ask for less":         {grant: "owners=ann,bob&where.a=1,2", own: "owners=bob&where.a=2", want: "owners=bob&where.a=2"},
		"a prefix covers its paths":   {grant: "calls=coin", own: "calls=coin::split", want: "calls=coin%3A%3Asplit"},
		"a path covers no prefix":     {grant: "calls=coin::split", own: "calls=coin", forbidden: "calls"},
		"one more value":              {grant: "owners=ann", own: "owners=ann,bob", forbidden: "owners"},
		"one more value in the data":  {grant: "where.a=1", own: "where.a=1,2", forbidden: "where.a"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := parse(t, test.own).Narrow(parse(t, test.grant))
			coded, _ := errors.AsType[*reader.Error](err)
			if got.String() != test.want || test.forbidden != "" && (coded == nil || coded.Code != reader.CodeForbidden || coded.Field != test.forbidden) {
				t.Errorf("got %s, %v", got, err)
			}
		})
	}
}

func TestMatchSQLIndexAndGrantAgree(t *testing.T) {
	random, db := rand.New(rand.NewPCG(1, 2)), pgtest.New(t)
	words := []string{"a", "b", "c"}
	word := func() string { return words[random.IntN(len(words))] }
	randomFilter := func() filter.Filter {
		var given []string
		for _, list := range []string{"owners=" + word() + "," + word(), "calls=" + word() + "," + word() + "::" + word(), "where.to=" + word() + "," + word()} {
			if random.IntN(2) == 0 {
				given = append(given, list)
			}
		}
		return parse(t, strings.Join(given, "&"))
	}
	db.Do("CREATE TABLE calls (id int, owner text, module text, func text, data json)")
	rows := make([]filter.Row, 60)
	for id := range rows {
		owner, module, function, data := word(), word(), word(), fmt.Sprintf(`{"to":%q}`, word())
		rows[id] = rowOf(owner, module, function, data)
		db.Do(fmt.Sprintf("INSERT INTO calls VALUES (%d, '%s', '%s', '%s', '%s')", id, owner, module, function, data))
	}
	for range 200 {
		var (
			f, granted = randomFilter(), randomFilter()
			arguments  filter.Arguments
			selected   []int
		)
		condition := f.SQL(filter.Dialect{Arguments: &arguments, Test: func(test *filter.Test) string {
			w := test.List
			return "data ->> " + arguments.Add(w.Path) + "::text = ANY (" + arguments.Add(w.Values) + "::text[])"
		}})
		pgtest.Must(t, db.QueryRow(t.Context(), "SELECT ARRAY(SELECT id FROM calls WHERE "+condition+")", arguments...).Scan(&selected))
		narrowed, refusal := f.Narrow(granted)
		for id, row := range rows {
			passes := f.Match(row)
			if passes != slices.Contains(selected, id) || passes && !isIndexed(f, row) {
				t.Fatalf("%s passes %v: %t; Postgres and the index disagree", f, row, passes)
			}
			if refusal == nil && narrowed.Match(row) != (passes && granted.Match(row)) {
				t.Fatalf("%s within %s became %s, which is wrong about %v", f, granted, narrowed, row)
			}
		}
	}
}
