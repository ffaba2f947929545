package driver

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Start is where a stream begins. Its Kind says which other fields count.
type Start struct {
	Kind StartKind
	// Name is the one in the request that gave it.
	Name     string
	Cursor   reader.Cursor
	Position int64
	Time     time.Time
	Digest   []byte
	// Generation, unless it is empty, is the one that the client knows.
	Generation string
	// IsOfCopy says that a cursor came with from=snapshot, so its client keeps the rows that it has had.
	IsOfCopy bool
}

// StartKind is a way to say where a stream begins.
type StartKind uint8

// The first three are the values of "from".
const (
	Now StartKind = iota
	Oldest
	Snapshot
	AfterCursor
	AtPosition
	AfterPosition
	AfterTime
	AfterDigest
)

// After returns the start that resumes after a cursor.
func After(cursor reader.Cursor) Start {
	return Start{Kind: AfterCursor, Name: nameCursor, Cursor: cursor}
}

// Resumes reports whether the start is a cursor.
func (s Start) Resumes() bool { return s.Kind == AfterCursor }

// IsPresent is true of a start that shows nothing of the past.
func (s Start) IsPresent() bool { return s.Kind == Now || s.Kind == Snapshot }

// StartName is a name that gives a start, beside "cursor" and "from".
type StartName struct {
	Name  string
	Parse func(values params.Values) (Start, error)
}

// PositionStart returns a name whose value is a position.
func PositionStart(name string, kind StartKind) StartName {
	return StartName{Name: name, Parse: func(values params.Values) (Start, error) {
		position, _, err := values.Number(name)
		return Start{Kind: kind, Position: position}, err
	}}
}

// StartBlock is the name with which a chain's stream starts at a block.
var StartBlock = PositionStart("start_block", AtPosition)

// parseStart reads any start but a cursor.
func (s Syntax) parseStart(values params.Values) (start Start, err error) {
	var given []StartName
	// An empty "from" counts as none, as an empty cursor does.
	if strings.TrimSpace(strings.Join(values[nameFrom], "")) != "" {
		given = append(given, StartName{Name: nameFrom, Parse: s.parseFrom})
	}
	for _, other := range s.Starts {
		if values.Has(other.Name) {
			given = append(given, other)
		}
	}
	if len(given) > 1 {
		return Start{}, params.BadRequest(given[1].Name, "it contradicts %s; give one of the two", given[0].Name)
	}
	generation, err := values.Text(nameGeneration)
	if err == nil && given != nil {
		start, err = given[0].Parse(values)
		start.Name = given[0].Name
	}
	if err == nil && start.Kind == AfterPosition && generation == "" {
		err = params.BadRequest(nameGeneration, "%s means nothing without it; pass the one that came with that change", start.Name)
	}
	// Postgres would refuse to compare anything else, and no generation has it.
	start.Generation = strings.ToValidUTF8(strings.ReplaceAll(generation, "\x00", "?"), "?")
	return start, err
}

func (s Syntax) parseFrom(values params.Values) (Start, error) {
	choices := []string{Now: "now", Oldest: "oldest", Snapshot: "snapshot"}
	if !s.HasTables {
		choices = choices[:Snapshot]
	}
	text, err := values.Text(nameFrom)
	kind := slices.Index(choices, strings.ToLower(text))
	if err == nil && kind < 0 {
		err = params.BadRequest(nameFrom, "%.64q is not one of %s", text, strings.Join(choices, ", "))
	}
	return Start{Kind: StartKind(kind)}, err
}

// backwardSource marks a cursor that goes on backwards. Its detail is the stream's cursor at which the first page began.
const backwardSource = 'b'

// BackwardCursor returns the cursor of the page that goes on before a place, after a first that began at start.
func BackwardCursor(start string, before reader.Place) reader.Cursor {
	return reader.Cursor{Source: backwardSource, Detail: start, Place: before, Final: before.Block}
}

// parseCursor reads a request's cursor into a query. An empty one counts as none, for a client's first run.
func (s Syntax) parseCursor(values params.Values, q *Query) error {
	text, err := values.Text(nameCursor)
	if err != nil || text == "" {
		return err
	}
	cursor, err := reader.ParseCursor(text)
	switch goesBack := cursor.Source == backwardSource; {
	case err != nil:
	case goesBack && q.Before == nil:
		err = params.BadRequest(nameCursor, "it goes on backwards, and needs a page with order=desc; start a stream with that page's live_cursor")
	case goesBack:
		*q.Before = cursor.Place
		cursor, err = reader.ParseCursor(cursor.Detail)
	case q.Before != nil:
		err = params.BadRequest(nameCursor, "it goes on forwards; with order=desc, give none or that of the page before")
	}
	if err == nil && cursor.Source != s.CursorSource {
		err = params.BadRequest(nameCursor, "it comes from another kind of source")
	}
	from, _ := s.parseFrom(values) // Beside a cursor, a wrong one counts for nothing.
	q.Start = After(cursor)
	q.Start.IsOfCopy = from.Kind == Snapshot
	return err
}

// parseOrder returns the place before which a query for the newest first begins, and nil for any other.
func (s Syntax) parseOrder(values params.Values) (*reader.Place, error) {
	order, err := values.Text(NameOrder)
	if err != nil || order == "" || strings.EqualFold(order, "asc") {
		return nil, err
	}
	if !strings.EqualFold(order, "desc") {
		return nil, params.BadRequest(NameOrder, "%.64q is neither asc nor desc", order)
	}
	const onlyFromTheTop = "desc goes from the final block to the oldest; leave out %s"
	start, err := s.parseStart(values)
	switch {
	case err != nil:
		return nil, err
	case start.Kind != Now:
		return nil, params.BadRequest(NameOrder, onlyFromTheTop, start.Name)
	case values.Has(NameEndAt):
		return nil, params.BadRequest(NameOrder, onlyFromTheTop, NameEndAt)
	}
	return new(reader.EndOf(math.MaxInt64)), nil
}
