package driver

import (
	"context"
	"errors"
	"strings"

	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Grouper is a [Source] whose events a queue can keep in order by one of their values.
type Grouper interface {
	// Group checks that the events of a query have that value.
	Group(ctx context.Context, query Query, by GroupBy) (Grouping, error)
	// Decode makes an event again of a message that a queue has stored, as far as a [Grouping] needs it.
	Decode(message []byte) *Event
}

// GroupBy names the value that orders a queue's items. Its zero value stands for none.
type GroupBy struct {
	// IsKey says that it is the row's key. Otherwise it is at Path, as in a filter that begins with "where.".
	IsKey bool
	Path  string
}

// ParseGroupBy takes "key", or a path with or without "where." before it.
func ParseGroupBy(text string) GroupBy {
	if strings.EqualFold(text, "key") {
		return GroupBy{IsKey: true}
	}
	if path := strings.TrimPrefix(text, params.WherePrefix); path != "" {
		return GroupBy{Path: path}
	}
	return GroupBy{Path: text}
}

// String returns the shortest text that [ParseGroupBy] makes the same of.
func (by GroupBy) String() string {
	switch {
	case by.IsKey:
		return "key"
	case ParseGroupBy(by.Path) != by:
		return params.WherePrefix + by.Path
	}
	return by.Path
}

// Blame makes a complaint about the path as a filter one about group_by. It leaves any other error as it is.
func (by GroupBy) Blame(err error) error {
	if coded, ok := errors.AsType[*reader.Error](err); ok && coded.Code == reader.CodeBadRequest && params.IsWhere(coded.Field) {
		return params.BadRequest("group_by", "%s: %s", by.Path, coded.Reason)
	}
	return err
}

// Grouping sorts a stream's events into groups.
type Grouping struct {
	// Include is what the events must include for that.
	Include Include
	// MovesRows says that a row may move from one group to another.
	MovesRows bool
	// Of is not safe for concurrent use.
	Of func(*Event) Group
}

// Group is an event's place in a queue's order.
type Group struct {
	// Name is "" if the event lacks the value.
	Name string
	// With [Grouping.MovesRows], Row names the row that the event changes, if any.
	// Earlier is the group that the row was in, or nil if it was in none or that is not known.
	Row     string
	Earlier *string
}
