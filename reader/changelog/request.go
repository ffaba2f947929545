package changelog

import (
	"slices"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/params"
)

const (
	opInsert   = "insert"
	opUpdate   = "update"
	opDelete   = "delete"
	opSnapshot = "snapshot"
)

var allOps = []string{opInsert, opUpdate, opDelete, opSnapshot}

// A table's name in the log has a dot, so it cannot be mistaken for an op.
var (
	tables = &filter.Field{
		Name:  filter.NameTables,
		Parse: func(typed string) (filter.Path, bool) { return filter.Path{typed}, true },
		KeyOf: func(row filter.Row) string { return row.Table },
	}
	ops = &filter.Field{
		Name: "ops", IsDerived: true, Complaint: "is not one of " + strings.Join(allOps, ", "),
		Parse: func(typed string) (filter.Path, bool) {
			op := strings.ToLower(typed)
			return filter.Path{op}, slices.Contains(allOps, op)
		},
	}
	fields = filter.OfRows(tables, ops)
)

var starts = []driver.StartName{driver.PositionStart("after_seq", driver.AfterPosition), {Name: "after_time", Parse: parseTime}}

func (*source) Syntax() driver.Syntax {
	const includes = driver.IncludeCommits | driver.IncludeContext | driver.IncludeOld | driver.IncludeResets | driver.IncludeSchema
	return driver.Syntax{Fields: fields, Starts: starts, CursorSource: cursorSource, HasTables: true, Includes: includes}
}

// parseTime takes RFC 3339, also as psql prints it, and with the "+" that a URL turns into a space.
func parseTime(values params.Values) (driver.Start, error) {
	typed, err := values.Text("after_time")
	if err != nil {
		return driver.Start{}, err
	}
	const dateLength = len(time.DateOnly)
	text := strings.ToUpper(typed)
	if len(text) > dateLength && text[dateLength] == ' ' {
		text = text[:dateLength] + "T" + text[dateLength+1:]
	}
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		if parsed, err := time.Parse("2006-01-02T15:04:05"+zone, strings.Replace(text, " ", "+", 1)); err == nil {
			return driver.Start{Kind: driver.AfterTime, Time: parsed}, nil
		}
	}
	return driver.Start{}, params.BadRequest("after_time", "%.64q is not a time with its zone, such as 2026-01-31T12:00:00Z", typed)
}
