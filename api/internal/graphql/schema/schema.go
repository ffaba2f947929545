// Package schema checks GraphQL operations and renders events for them, with
// gqlgen's executor. It knows no transport and no hub.
package schema

//go:generate go run github.com/99designs/gqlgen@v0.17.98 generate

import (
	"context"
	"embed"
	"fmt"

	"github.com/99designs/gqlgen/graphql"
	"github.com/99designs/gqlgen/graphql/executor"
	"github.com/99designs/gqlgen/graphql/handler/extension"
	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"

	"github.com/pgfeed/pgfeed/api/internal/graphql/schema/generated"
	"github.com/pgfeed/pgfeed/internal/params"
)

//go:embed types subscriptions
var definitions embed.FS

// Schema is what one kind of source offers. It is safe for concurrent use.
type Schema struct {
	executor      *executor.Executor
	subscriptions ast.FieldList
	results       results
}

// HasIOTAFields reports whether the schema has the subscriptions of IOTA's own server.
func (s *Schema) HasIOTAFields() bool { return s.subscriptions.ForName("transactions") != nil }

// Of returns the schema of a kind of source, if it has one.
func Of(kind string) (schema *Schema, exists bool) {
	var sources []*ast.Source
	for _, name := range []string{"types/common", "types/" + kind, "subscriptions/" + kind} {
		text, err := definitions.ReadFile(name + ".graphqls")
		if err != nil {
			return nil, false
		}
		sources = append(sources, &ast.Source{Name: name, Input: string(text)})
	}
	own := gqlparser.MustLoadSchema(sources...)
	// A message goes out whole, or its cursor would come before the rest of it.
	delete(own.Directives, "defer")

	e := executor.New(generated.NewExecutableSchema(generated.Config{Schema: own, Resolvers: resolver{kind}}))
	e.Use(extension.Introspection{})
	e.SetRecoverFunc(func(_ context.Context, cause any) error { return cannotRun(cause) })
	return &Schema{executor: e, subscriptions: own.Subscription.Fields, results: results{newer: map[resultKey]*result{}}}, true
}

// Params is an operation as a client sends it. Numbers are of type json.Number.
type Params struct {
	Query         string         `json:"query"`
	OperationName string         `json:"operationName"`
	Variables     map[string]any `json:"variables"`
}

// Prepare checks an operation. Its errors are a [*reader.Error].
func (s *Schema) Prepare(ctx context.Context, params Params) (_ *Operation, err error) {
	defer recoverInto(&err)
	if err := checkSize(params.Query); err != nil {
		return nil, err
	}
	shape := shapeOf(params)
	checked, failures := s.executor.CreateOperationContext(graphql.StartOperationTrace(ctx),
		&graphql.RawParams{Query: params.Query, OperationName: params.OperationName, Variables: params.Variables})
	if len(failures) > 0 {
		return nil, badQuery(failures[0])
	}
	if err := checkComplexity(checked); err != nil {
		return nil, err
	}
	operation := &Operation{schema: s, checked: checked, shape: shape}
	if checked.Operation.Operation == ast.Subscription {
		operation.Request, operation.StartsNowUnseen, err = requestOf(checked)
	}
	return operation, err
}

func badQuery(failure *gqlerror.Error) error {
	where := "query"
	if len(failure.Path) > 0 {
		where = fmt.Sprintf("%.128s", failure.Path)
	} else if at := failure.Locations; len(at) > 0 {
		where = fmt.Sprintf("query, line %d, column %d", at[0].Line, at[0].Column)
	}
	return params.BadRequest(where, "%.400s", failure.Message)
}

// gqlgen panics at a few things that its validation lets through, such as a null in @skip.
func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = cannotRun(cause)
	}
}

func cannotRun(cause any) error {
	return params.BadRequest("query", "it cannot be run: %.200s", fmt.Sprint(cause))
}
