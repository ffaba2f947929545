package driver

import (
	"maps"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
)

// The names in a request that are not filters.
const (
	NameConfirmations = "confirmations"
	NameEndAt         = "end_at"
	NameInclude       = "include"
	NameIrreversible  = "irreversible"
	NameOrder         = "order"
	NameProgress      = "progress"

	nameCursor     = "cursor"
	nameFrom       = "from"
	nameGeneration = "generation"
)

// Syntax is what one source's requests may have. Its methods need no database, and their errors are a [*reader.Error].
type Syntax struct {
	Fields filter.Fields
	Starts []StartName
	// CursorSource is the byte that marks the source's cursors.
	CursorSource byte
	// HasForks adds "irreversible" and "confirmations".
	HasForks bool
	// Includes are the words that "include" takes, if any.
	Includes Include
	// HasTables adds "generation" and from=snapshot, for a source whose rows change.
	HasTables bool
}

// Parse is the one place where a request becomes a query.
func (s Syntax) Parse(values params.Values) (q Query, err error) {
	if err := s.CheckNames(values); err != nil {
		return Query{}, err
	}
	if q.Selection, err = s.ParseSelection(values); err != nil {
		return Query{}, err
	}
	if q.Finality, err = s.parseFinality(values); err != nil {
		return Query{}, err
	}
	if q.Quiet, err = parseQuiet(values); err != nil {
		return Query{}, err
	}
	if q.End, err = parseEnd(values); err != nil {
		return Query{}, err
	}
	if q.Before, err = s.parseOrder(values); err != nil {
		return Query{}, err
	}
	// A cursor wins over any other start, so that a client can reconnect with the request that it began with.
	if err = s.parseCursor(values, &q); err == nil && !q.Start.Resumes() {
		q.Start, err = s.parseStart(values)
	}
	return q, err
}

// CheckNames refuses a name that the source does not know.
func (s Syntax) CheckNames(values params.Values) error {
	known := s.Fields.Names()
	if s.HasForks {
		known = append(known, NameIrreversible, NameConfirmations)
	}
	for _, start := range s.Starts {
		known = append(known, start.Name)
	}
	if s.HasTables {
		known = append(known, nameGeneration)
	}
	if s.Includes != 0 {
		known = append(known, NameInclude)
	}
	known = append(known, nameCursor, nameFrom, NameEndAt, NameOrder, NameProgress)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !s.Fields.Takes(name) && !slices.Contains(known, name) {
			return params.BadName(name, "unknown name; this source takes %s", strings.Join(known, ", "))
		}
	}
	return nil
}

// Selects reports whether a name belongs to a [Selection].
func (s Syntax) Selects(name string) bool {
	return s.Fields.Takes(name) || s.Includes != 0 && name == NameInclude || s.HasForks && name == NameConfirmations
}

// ParseSelection reads the names of a selection, and passes over any other.
func (s Syntax) ParseSelection(values params.Values) (selection Selection, err error) {
	lists, err := values.Lists(slices.DeleteFunc(slices.Sorted(maps.Keys(values)), func(name string) bool { return !s.Fields.Takes(name) })...)
	if err != nil {
		return Selection{}, err
	}
	if selection.Filter, err = s.Fields.Parse(lists); err != nil {
		return Selection{}, err
	}
	if selection.Include, err = s.parseInclude(values); err != nil {
		return Selection{}, err
	}
	const maxConfirmations = 10_000
	if selection.Confirmations, _, err = values.Number(NameConfirmations); err != nil || selection.Confirmations > maxConfirmations {
		return Selection{}, params.BadRequest(NameConfirmations, "it must be one whole number from 0 to %d", maxConfirmations)
	}
	return selection, nil
}

func (s Syntax) parseInclude(values params.Values) (include Include, err error) {
	words, err := values.List(NameInclude)
	for _, word := range words {
		bit := slices.Index(includeNames, strings.ToLower(word))
		if bit < 0 || !s.Includes.Has(1<<bit) {
			return 0, params.BadRequest(NameInclude, "%.64q is not one of %s", word, strings.Join(s.Includes.names(), ", "))
		}
		include |= 1 << bit
	}
	return include, err
}

// parseFinality takes "confirmations" to imply "irreversible".
func (s Syntax) parseFinality(values params.Values) (Finality, error) {
	isFinal, err := values.Bool(NameIrreversible)
	switch isStated, isConfirmed := values.Has(NameIrreversible), values.Has(NameConfirmations); {
	case err != nil || isFinal || !s.HasForks:
		return Final, err
	case isStated && isConfirmed:
		return Final, params.BadRequest(NameConfirmations, "it gives final blocks only, which contradicts irreversible=false; give one of the two")
	case isConfirmed:
		return Final, nil
	case isStated:
		return Reversible, nil
	}
	return ReversibleByDefault, nil
}

func parseQuiet(values params.Values) (bool, error) {
	text, err := values.Text(NameProgress)
	if err == nil && text != "" && !strings.EqualFold(text, "quiet") {
		err = params.BadRequest(NameProgress, "%.64q is not quiet; leave it out for every progress message", text)
	}
	return text != "", err
}

func parseEnd(values params.Values) (*End, error) {
	if !values.Has(NameEndAt) {
		return nil, nil
	}
	text, err := values.Text(NameEndAt)
	if err != nil || strings.EqualFold(text, "now") {
		return &End{IsNow: true}, err
	}
	position, _, err := values.Number(NameEndAt)
	if err != nil {
		return nil, params.BadRequest(NameEndAt, "%.64q is neither now nor a position, in digits alone", text)
	}
	return &End{Position: position}, nil
}
