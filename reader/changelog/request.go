package changelog

import (
	"slices"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/filter"
)

// request is a checked subscription. With no cursor and none of its starts, it starts now.
type request struct {
	// filter has its tables and its where as the client wrote them until they are resolved.
	filter   filter.Filter
	included inclusions

	// columnsAt is the time in the log at which the filter's columns are meant, or 0 for the present.
	columnsAt int64
	// resumedAt is the time of the cursor's mark.
	resumes    bool
	resumedAt  int64
	from       string
	afterSeq   *int64
	afterTime  *time.Time
	generation string
	// startsInSnapshot is also true of a cursor within one.
	startsInSnapshot bool
}

func (r *request) startsNow() bool {
	return !r.resumes && r.afterSeq == nil && r.afterTime == nil && (r.from == "" || r.from == "now")
}

func (r *request) startsAtPresent() bool { return r.startsNow() || r.from == opSnapshot }

const (
	opInsert   = "insert"
	opUpdate   = "update"
	opDelete   = "delete"
	opSnapshot = "snapshot"
)

var allOps = []string{opInsert, opUpdate, opDelete, opSnapshot}

// inclusions are what a stream asks for with "include".
type inclusions uint8

const (
	includeOld inclusions = 1 << iota
	includeContext
	includeCommits
	includeSchema
	includeResets

	// forms are those that alter the message of a change.
	forms = includeOld | includeContext | includeCommits
)

// inclusionNames are in the order of their bits.
var inclusionNames = []string{"old", "context", "commits", "schema", "resets"}

func (i inclusions) has(wanted inclusions) bool { return i&wanted != 0 }

func parseInclusions(raw reader.Request) (included inclusions, err error) {
	lists, err := raw.Lists("include")
	for _, typed := range lists["include"] {
		bit := slices.Index(inclusionNames, strings.ToLower(typed))
		if bit < 0 {
			return 0, reader.BadRequest("include", "%.64q is not one of %s", typed, strings.Join(inclusionNames, ", "))
		}
		included |= 1 << bit
	}
	return included, err
}

// A table's name in the log has a dot, so it cannot be mistaken for an op.
var (
	tables = &filter.Field{
		Name: "tables", Columns: []string{"table_name"},
		Parse: func(typed string) (filter.Path, bool) { return filter.Path{typed}, true },
	}
	ops = &filter.Field{
		Name: "ops", Columns: []string{"op"}, Complaint: "is not one of " + strings.Join(allOps, ", "),
		Parse: func(typed string) (filter.Path, bool) {
			op := strings.ToLower(typed)
			return filter.Path{op}, slices.Contains(allOps, op)
		},
	}
	fields = filter.Fields{tables, ops, filter.AnyWhere}
)

func (s *stream) parse(raw reader.Request) (err error) {
	if err := raw.Check(append(fields.Names(), "after_seq", "generation", "after_time", "include")...); err != nil {
		return err
	}
	s.filter, err = fields.Parse(raw)
	if err != nil {
		return err
	}
	s.included, err = parseInclusions(raw)
	if err != nil {
		return err
	}
	s.resumes, err = s.Resume(raw, cursorSource)
	if err != nil {
		return err
	}
	if !s.resumes {
		return s.parseStart(raw)
	}
	// Resume has checked the cursor.
	cursor, _ := raw.Cursor(cursorSource)
	at, _ := decodePosition(*cursor)
	s.resumedAt, s.startsInSnapshot = at.micros, at.snapshot != nil
	if !s.startsInSnapshot {
		s.columnsAt = at.through()
	}
	return nil
}

func (r *request) parseStart(raw reader.Request) (err error) {
	r.generation, err = raw.Text("generation")
	if err != nil {
		return err
	}
	// Postgres would refuse to compare anything else, and no generation has it.
	r.generation = strings.ToValidUTF8(strings.ReplaceAll(r.generation, "\x00", "?"), "?")
	start, err := raw.Start("after_seq", "after_time")
	switch start {
	case "from":
		r.from, err = raw.From("now", "oldest", opSnapshot)
		r.startsInSnapshot = r.from == opSnapshot
	case "after_seq":
		if r.generation == "" {
			return reader.BadRequest("generation", "after_seq means nothing without it; pass the one that came with that change")
		}
		r.afterSeq = new(int64)
		*r.afterSeq, _, err = raw.Number(start)
	case "after_time":
		r.afterTime, err = parseTime(raw)
	}
	return err
}

// parseTime takes RFC 3339, also as psql prints it, and with the "+" that a URL turns into a space.
func parseTime(raw reader.Request) (*time.Time, error) {
	typed, err := raw.Text("after_time")
	if err != nil {
		return nil, err
	}
	const dateLength = len(time.DateOnly)
	text := strings.ToUpper(typed)
	if len(text) > dateLength && text[dateLength] == ' ' {
		text = text[:dateLength] + "T" + text[dateLength+1:]
	}
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		if parsed, err := time.Parse("2006-01-02T15:04:05"+zone, strings.Replace(text, " ", "+", 1)); err == nil {
			return &parsed, nil
		}
	}
	return nil, reader.BadRequest("after_time", "%.64q is not a time with its zone, such as 2026-01-31T12:00:00Z", typed)
}
