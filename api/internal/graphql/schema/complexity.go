package schema

import (
	"cmp"
	"strings"

	"github.com/99designs/gqlgen/graphql"
	"github.com/vektah/gqlparser/v2/ast"

	"github.com/pgfeed/pgfeed/api/internal/graphql/schema/model"
	"github.com/pgfeed/pgfeed/internal/params"
)

const (
	// maxComplexity bounds what one event can grow into. A field counts once for each time it may be written.
	maxComplexity = 10_000
	// An alias is written as often as its field, so a long one counts too.
	aliasBytesPerPoint = 64
	// A command's lists have no pages. They are short as a rule, and the size of a transaction bounds them.
	commandListSize = 4
)

// weights keep a stored value of any length from being copied many times over. Other fields weigh 1.
var weights = map[string]int{
	"Trace.data":                     1000,
	"Change.data":                    1000,
	"Change.old":                     1000,
	"Change.context":                 1000,
	"Change.key":                     100,
	"TransactionBlock.bcs":           1000,
	"TransactionBlockEffects.bcs":    1000,
	"TransactionBlock.signatures":    100,
	"TransactionBlockEffects.errors": 50,
	"PublishTransaction.modules":     10,
	"UpgradeTransaction.modules":     10,
	"Pure.bytes":                     50,
	"Row.data":                       1000,
	"Event.json":                     50,
	"Event.data":                     50,
	"MoveType.layout":                50,
	"MoveType.signature":             50,
	"MoveType.abilities":             50,
	"Event.bcs":                      50,
}

func checkComplexity(checked *graphql.OperationContext) error {
	return (&scale{variables: checked.Variables}).add(checked.Operation.SelectionSet, 1)
}

type scale struct {
	variables map[string]any
	total     int
}

func (s *scale) add(selections ast.SelectionSet, times int) (err error) {
	for _, selection := range selections {
		switch selection := selection.(type) {
		case *ast.Field:
			err = s.addField(selection, times)
		case *ast.InlineFragment:
			err = s.add(selection.SelectionSet, times)
		case *ast.FragmentSpread:
			err = s.add(selection.Definition.SelectionSet, times)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scale) addField(field *ast.Field, times int) error {
	if field.Definition.Type.Elem != nil && strings.HasSuffix(field.ObjectDefinition.Name, "Transaction") {
		times *= commandListSize
	}
	weight := cmp.Or(weights[field.ObjectDefinition.Name+"."+field.Name], 1) + len(field.Alias)/aliasBytesPerPoint
	s.total += times * weight
	if s.total > maxComplexity {
		return params.BadRequest("query",
			"it is over the limit of %d in complexity, at %s; ask for smaller pages, or for large values fewer times", maxComplexity, field.Name)
	}
	if strings.HasSuffix(field.Definition.Type.Name(), "Connection") {
		page, err := pageOf(field.Name, field.ArgumentMap(s.variables))
		if err != nil {
			return err
		}
		times *= max(1, page.Size)
	}
	return s.add(field.SelectionSet, times)
}

// pageOf finds a bad page now, where the executor would at the first event.
func pageOf(name string, arguments map[string]any) (model.Page, error) {
	first, firstErr := optional(arguments["first"], graphql.UnmarshalInt)
	after, afterErr := optional(arguments["after"], graphql.UnmarshalString)
	last, lastErr := optional(arguments["last"], graphql.UnmarshalInt)
	before, beforeErr := optional(arguments["before"], graphql.UnmarshalString)
	if err := cmp.Or(firstErr, afterErr, lastErr, beforeErr); err != nil {
		return model.Page{}, params.BadRequest(name, "%.200s", err)
	}
	return model.NewPage(first, after, last, before)
}

func optional[T any](argument any, unmarshal func(any) (T, error)) (*T, error) {
	if argument == nil {
		return nil, nil
	}
	value, err := unmarshal(argument)
	return &value, err
}
