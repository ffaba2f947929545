package schema

import (
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/pgfeed/pgfeed/internal/params"
)

// The standard introspection query takes about half of the nodes, and a depth of 15.
const (
	maxQueryBytes = 16 << 10
	maxNodes      = 500
	maxDepth      = 20
)

// checkSize comes before validation, whose time grows faster than a document does.
func checkSize(query string) error {
	if len(query) > maxQueryBytes {
		return params.BadRequest("query", "it is over the limit of %d KiB; pass long lists as variables", maxQueryBytes>>10)
	}
	document, err := parser.ParseQuery(&ast.Source{Input: query})
	if err != nil {
		return badQuery(gqlerror.WrapIfUnwrapped(err))
	}
	c := counter{fragments: document.Fragments, spread: map[*ast.FragmentDefinition]bool{}}
	for _, operation := range document.Operations {
		if err := c.count(operation.SelectionSet, 1); err != nil {
			return err
		}
	}
	for _, fragment := range document.Fragments {
		if !c.spread[fragment] {
			return params.BadRequest("query", "the fragment %.64q is never used, or is defined twice", fragment.Name)
		}
	}
	return nil
}

// counter counts a fragment each time it is spread, so one that spreads itself meets a limit too.
type counter struct {
	fragments ast.FragmentDefinitionList
	spread    map[*ast.FragmentDefinition]bool
	nodes     int
}

func (c *counter) count(selections ast.SelectionSet, depth int) (err error) {
	for _, selection := range selections {
		c.nodes++
		if c.nodes > maxNodes {
			return params.BadRequest("query", "it is over the limit of %d nodes, with its fragments spread", maxNodes)
		}
		if depth > maxDepth {
			return params.BadRequest("query", "it is over the limit of %d in depth", maxDepth)
		}
		switch selection := selection.(type) {
		case *ast.Field:
			err = c.count(selection.SelectionSet, depth+1)
		case *ast.InlineFragment:
			err = c.count(selection.SelectionSet, depth)
		case *ast.FragmentSpread:
			if fragment := c.fragments.ForName(selection.Name); fragment != nil {
				c.spread[fragment] = true
				err = c.count(fragment.SelectionSet, depth)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
