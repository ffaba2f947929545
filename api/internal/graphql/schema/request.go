package schema

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/99designs/gqlgen/graphql"

	"github.com/pgfeed/pgfeed/internal/params"
)

// What IOTA's own fields and filters are to the source.
var (
	iotaTypes   = map[string]string{"transactions": "transaction", "events": "event"}
	iotaFilters = map[string]string{"kind": "kinds", "signingAddress": "senders", "function": "functions", "emittingModule": "modules"}
)

// requestOf puts a subscription's arguments under the native names. The source checks their values.
func requestOf(checked *graphql.OperationContext) (request params.Values, startsNowUnseen bool, err error) {
	fields := graphql.CollectFields(checked, checked.Operation.SelectionSet, []string{"Subscription"})
	if len(fields) != 1 {
		return nil, false, params.BadRequest("query", "a subscription selects exactly one field; send an operation for each")
	}
	request = params.Values{}
	only, isIOTAs := iotaTypes[fields[0].Name]
	if isIOTAs {
		// These fields show no progress, so the hub need not make any.
		request["types"], request["progress"] = []string{only}, []string{"quiet"}
	}
	for name, value := range fields[0].ArgumentMap(checked.Variables) {
		switch {
		case value == nil:
		case name == "filter":
			if err := addFilter(request, value.(map[string]any)); err != nil {
				return nil, false, err
			}
		case name == "where":
			if err := addWhere(request, value); err != nil {
				return nil, false, err
			}
		case name == "condition":
			request[params.NameCondition] = texts(value)
		default:
			request[snakeCase(name)] = texts(value)
		}
	}
	return request, isIOTAs && strings.Join(slices.Concat(request["cursor"], request["start_after"]), "") == "", nil
}

// addFilter enforces @oneOf, which the validator does not do for variables. Some clients send their unset fields as null.
func addFilter(request params.Values, filter map[string]any) error {
	filter = maps.Clone(filter)
	maps.DeleteFunc(filter, func(_ string, value any) bool { return value == nil })
	for name, native := range iotaFilters {
		if value := filter[name]; value != nil && len(filter) == 1 {
			request[native] = []string{fmt.Sprint(value)}
			return nil
		}
	}
	return params.BadRequest("filter", "it takes exactly one field, which is not null (@oneOf); the field stream combines filters")
}

// addWhere takes each value as it is, since a list here needs no commas.
func addWhere(request params.Values, conditions any) error {
	for _, condition := range graphql.CoerceList(conditions) {
		fields := condition.(map[string]any)
		name := fmt.Sprint("where.", fields["name"])
		if _, given := request[name]; given {
			return params.BadRequest("where", "%.64q is given twice; put all its values in one list", fields["name"])
		}
		values := graphql.CoerceList(fields["values"])
		if slices.ContainsFunc(values, isCompound) {
			return params.BadRequest("where", "each value must be a string, a number, true or false")
		}
		request[name] = params.Lists{name: texts(values)}.Values()[name]
	}
	return nil
}

func isCompound(value any) bool {
	switch value.(type) {
	case map[string]any, []any, nil:
		return true
	}
	return false
}

var capital = regexp.MustCompile(`[A-Z]`)

func snakeCase(name string) string { return strings.ToLower(capital.ReplaceAllString(name, "_$0")) }

func texts(value any) []string {
	items := graphql.CoerceList(value)
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return texts
}
