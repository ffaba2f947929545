package params

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/reader"
)

func TestListsSplitOnlyAtBareCommas(t *testing.T) {
	lists, err := Values{"a": {` x , 0x2::m::Pair<u8, Coin<a,b>>,`, `"my,table",y`}}.Lists("a", "missing")
	want := []string{"x", "0x2::m::Pair<u8, Coin<a,b>>", `"my,table"`, "y"}
	if err != nil || !slices.Equal(lists["a"], want) || lists["missing"] != nil {
		t.Errorf("got %q, %v", lists, err)
	}
}

func TestListsSurviveTheirSpelling(t *testing.T) {
	lists := Lists{"where.memo": {"a,b", `say "hi"`, " padded ", "", "plain", "null", "NULL"}, "tables": {`public."a,b"`}}
	again, err := lists.Values().Lists("where.memo", "tables")
	if err != nil || !maps.EqualFunc(again, lists, slices.Equal) {
		t.Errorf("%s came back as %q, %v", lists, again, err)
	}
}

func TestOnlyABareNullOfWhereIsRefused(t *testing.T) {
	for list, advice := range map[string]string{"null": `"null"`, "a, NULL ,b": `"NULL"`, `"a",Null`: `"Null"`} {
		_, err := Values{"where.x": {list}}.List("where.x")
		if err == nil || !strings.Contains(err.Error(), "where.x: NULL matches nothing") || !strings.Contains(err.Error(), advice+" in double quotes") {
			t.Errorf("%s got %v", list, err)
		}
	}
	lists, err := Values{"where.x": {`"null",nullable,"a,null"`}, "accounts": {"null"}}.Lists("where.x", "accounts")
	if want := (Lists{"where.x": {"null", "nullable", "a,null"}, "accounts": {"null"}}); err != nil || !maps.EqualFunc(lists, want, slices.Equal) {
		t.Errorf("got %q, %v", lists, err)
	}
}

func TestStoredNullIsText(t *testing.T) {
	stored := Lists{"where.x": {"null", "a,null"}}.Stored()
	if want := []string{"null", `"a,null"`}; !slices.Equal(stored["where.x"], want) {
		t.Errorf("it is stored as %q", stored)
	}
	stored["where.x"] = append(stored["where.x"], `b, NULL,""`)
	got, err := FromStored(stored).List("where.x")
	if want := []string{"null", "a,null", "b", "NULL", ""}; err != nil || !slices.Equal(got, want) || stored["where.x"][0] != "null" {
		t.Errorf("%q came back as %q, %v", stored, got, err)
	}
}

func TestRefusalsNameTheirField(t *testing.T) {
	values := Values{"twice": {"1", "2"}, "word": {"maybe"}, "empty": {" , "}, "where.a": {`"open`}}
	errOf := func(_ any, err error) error { return err }
	_, _, notNumber := values.Number("word")
	for name, test := range map[string]struct {
		err   error
		field string
	}{
		"two values":         {errOf(values.Text("twice")), "twice"},
		"not a switch":       {errOf(values.Bool("word")), "word"},
		"not a number":       {notNumber, "word"},
		"an empty list":      {errOf(values.List("empty")), "empty"},
		"an open quote":      {errOf(values.List("where.a")), "where.a"},
		"too many values":    {errOf(Values{"many": {strings.Repeat("a,", MaxListValues+1)}}.List("many")), "many"},
		"a name of any text": {BadName("a\n: b", "it is unknown"), "a\n: b"},
	} {
		t.Run(name, func(t *testing.T) {
			coded, _ := errors.AsType[*reader.Error](test.err)
			if coded == nil || coded.Code != reader.CodeBadRequest || coded.Field != test.field ||
				coded.Reason == "" || !strings.HasSuffix(coded.Message, ": "+coded.Reason) || strings.Contains(coded.Message, "\n") {
				t.Errorf("got %#v", test.err)
			}
		})
	}
}
