package driver

import (
	"errors"
	"net/url"
	"reflect"
	"testing"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

var (
	accounts = &filter.Field{Name: "accounts", Parse: func(typed string) (filter.Path, bool) { return filter.Path{typed}, true }}
	chain    = Syntax{Fields: filter.Fields{accounts}, Starts: []StartName{StartBlock}, CursorSource: 'm', HasForks: true}
	tables   = Syntax{Fields: filter.Fields{filter.AnyWhere}, Starts: []StartName{PositionStart("after_seq", AfterPosition)}, CursorSource: 't', HasTables: true, Includes: IncludeMatches - 1}

	cursor   = reader.Cursor{Source: 'm', Place: reader.EndOf(7), Final: 7}
	place    = reader.Place{Block: 3, Seq: 1}
	backward = BackwardCursor(cursor.String(), place).String()
)

func parse(syntax Syntax, query string) (Query, error) {
	values, _ := url.ParseQuery(query)
	return syntax.Parse(params.Values(values))
}

func TestParse(t *testing.T) {
	for name, test := range map[string]struct {
		syntax  Syntax
		request string
		want    Query
	}{
		"a chain has forks by default":    {chain, "cursor=&from=", Query{Finality: ReversibleByDefault}},
		"or on request":                   {chain, "irreversible=no", Query{Finality: Reversible}},
		"confirmations imply finality":    {chain, "confirmations=3", Query{Selection: Selection{Confirmations: 3}}},
		"a block":                         {chain, "irreversible=1&start_block=+9", Query{Start: Start{Kind: AtPosition, Name: "start_block", Position: 9}}},
		"a cursor wins over other starts": {chain, "irreversible=1&from=oldest&start_block=1&cursor=+" + cursor.String() + "%0a", Query{Start: After(cursor)}},
		"a page backwards goes on":        {chain, "irreversible=1&order=DESC&cursor=" + backward, Query{Start: After(cursor), Before: &place}},
		"tables are final":                {tables, "order=asc&progress=Quiet", Query{Quiet: true}},
		"an end":                          {tables, "end_at=5", Query{End: &End{Position: 5}}},
		"an end now":                      {tables, "end_at=NOW", Query{End: &End{IsNow: true}}},
		"a snapshot": {
			tables, "from=Snapshot&include=old,SCHEMA", Query{Selection: Selection{Include: IncludeOld | IncludeSchema}, Start: Start{Kind: Snapshot, Name: "from"}},
		},
		"a number in a generation": {tables, "after_seq=4&generation=g", Query{Start: Start{Kind: AfterPosition, Name: "after_seq", Position: 4, Generation: "g"}}},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := parse(test.syntax, test.request); err != nil || !reflect.DeepEqual(got, test.want) {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
}

func TestParseNamesTheFieldAtFault(t *testing.T) {
	for syntax, fields := range map[*Syntax]map[string]string{
		&chain: {
			"acounts=a": "acounts", "where.a=1": "where.a", "include=old": "include", "accounts=": "accounts", "from=snapshot": "from",
			"from=oldest&start_block=1": "start_block", "confirmations=1&irreversible=false": "confirmations", "progress=loud": "progress",
			"end_at=": "end_at", "order=up": "order", "order=desc&from=oldest": "order", "order=desc&end_at=now": "order",
			"cursor=x": "cursor", "cursor=" + backward: "cursor", "order=desc&cursor=" + cursor.String(): "cursor",
		},
		&tables: {"irreversible=true": "irreversible", "include=new": "include", "after_seq=4": "generation", "cursor=" + cursor.String(): "cursor"},
	} {
		for request, field := range fields {
			_, err := parse(*syntax, request)
			if coded, _ := errors.AsType[*reader.Error](err); coded == nil || coded.Code != reader.CodeBadRequest || coded.Field != field {
				t.Errorf("%s gets %v, want a complaint about %s", request, err, field)
			}
		}
	}
}

func TestGroupByKeepsItsMeaningAsText(t *testing.T) {
	for text, want := range map[string]GroupBy{
		"": {}, "KEY": {IsKey: true}, "where.key": {Path: "key"}, "team": {Path: "team"}, "where.team": {Path: "team"}, "where.where.a": {Path: "where.a"},
	} {
		if got := ParseGroupBy(text); got != want || ParseGroupBy(got.String()) != want {
			t.Errorf("%q is %+v, and then %q", text, got, got)
		}
	}
}
