package memento

import (
	"maps"
	"slices"

	"github.com/pgfeed/pgfeed/reader"
)

type set map[string]struct{}

func (s set) add(value string) { s[value] = struct{}{} }

func (s set) has(value string) bool {
	_, found := s[value]
	return found
}

// list is never nil, which would reach SQL as NULL.
func (s set) list() []string { return slices.AppendSeq(make([]string, 0, len(s)), maps.Keys(s)) }

// filter passes a trace if one of its actions satisfies both lists.
type filter struct {
	// accounts is nil without the filter "accounts".
	accounts set
	// contracts has every contract that "actions" names, and is nil without it.
	contracts set
	// wholeContracts come from contract:*, and actions from contract:action.
	wholeContracts, actions set
}

func (f filter) passesAll() bool { return f.accounts == nil && f.contracts == nil }

// contractKey cannot collide with an account, which is its own key.
func contractKey(contract string) string { return contract + ":" }

// inMemory must agree with [filter.condition], which filters history.
func (f filter) inMemory() reader.Filter {
	if f.contracts == nil {
		return reader.Filter{Keys: f.accounts}
	}
	keys := f.accounts
	if keys == nil {
		keys = set{}
		for contract := range f.contracts {
			keys.add(contractKey(contract))
		}
	}
	return reader.Filter{Keys: keys, Match: func(event *reader.Event) bool {
		return slices.ContainsFunc(event.Value.(*Trace).actions, f.passes)
	}}
}

func (f filter) passes(a action) bool {
	return (f.accounts == nil || f.accounts.has(a.receiver)) &&
		(f.wholeContracts.has(a.contract) || f.actions.has(a.contract+":"+a.name))
}

// condition returns SQL over RECEIPTS, and binds its values with param.
func (f filter) condition(param func(any) string) string {
	sql := "true"
	if f.accounts != nil {
		sql = "receiver = ANY(" + param(f.accounts.list()) + "::text[])"
	}
	if f.contracts != nil {
		sql += " AND contract = ANY(" + param(f.contracts.list()) + "::text[])" +
			" AND (contract = ANY(" + param(f.wholeContracts.list()) + "::text[])" +
			" OR contract || ':' || action = ANY(" + param(f.actions.list()) + "::text[]))"
	}
	return sql
}
