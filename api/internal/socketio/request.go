package socketio

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/pgfeed/pgfeed/api/internal/wire"
	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// The two events that subscribe. Each is answered under its own name.
const (
	transactionHistory = "transaction_history"
	startStreaming     = "startStreaming"
)

// argumentNames are what transaction_history reads. The Memento API ignores any other.
var argumentNames = []string{"accounts", "start_block", "irreversible", "cursor"}

// CanServe reports whether a source takes the arguments that this protocol's clients send.
func CanServe(source driver.Source) bool {
	return source.Syntax().CheckNames(params.Values{"accounts": nil, "start_block": nil, "irreversible": nil}) == nil
}

// parseRequest lets the accounts be left out where a grant may supply them.
func parseRequest(event string, argument []byte, mayLackAccounts bool) (params.Values, error) {
	fields, err := wire.Object(argument)
	if err != nil {
		return nil, err
	}
	if event == transactionHistory {
		maps.DeleteFunc(fields, func(name string, _ any) bool {
			// Ignoring one of these would send a client more than it has asked for.
			return !slices.Contains(argumentNames, name) && !isAddedName(name)
		})
	}
	if accounts := fields["accounts"]; !isListOfStrings(accounts) && (accounts != nil || !mayLackAccounts) {
		return nil, params.BadRequest("accounts", "it must be a list of names")
	}
	// The Memento API's clients say "none" with anything that JavaScript takes for false.
	for _, name := range []string{"start_block", "irreversible", "cursor"} {
		switch value := fields[name]; value.(type) {
		case []any, map[string]any:
			return nil, params.BadRequest(name, "it must be a single value")
		default:
			if value == json.Number("0") || value == "0" || value == "" || value == false {
				delete(fields, name)
			}
		}
	}
	if !slices.Contains([]any{nil, true, "true", "false", json.Number("1"), "1"}, fields["irreversible"]) {
		return nil, params.BadRequest("irreversible", "it must be true or false")
	}
	return wire.FromObject(fields)
}

// isAddedName is true of what pgfeed's other protocols take to send a client less.
func isAddedName(name string) bool {
	return name == driver.NameEndAt || name == params.NameCondition || name == filter.NameColumns || params.IsWhere(name)
}

func isListOfStrings(value any) bool {
	items, isList := value.([]any)
	return isList && !slices.ContainsFunc(items, func(item any) bool {
		_, isString := item.(string)
		return !isString
	})
}

// errorText is the argument of the event "error". Bad arguments get the words
// that the Memento API's clients know.
func errorText(err *reader.Error) string {
	if err.Code != reader.CodeBadRequest {
		return err.Error()
	}
	field := err.Field
	if slices.Contains(argumentNames, field) {
		return "Invalid " + field
	}
	if isAddedName(field) {
		return err.Error()
	}
	return "Invalid arguments"
}
