package changelog

import (
	"slices"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/reader"
)

// request is a checked subscription. With none of its starts, it starts now.
type request struct {
	// typedTables are as the client wrote them. Like ops, they are nil for all.
	typedTables, ops []string

	cursor     *position
	from       string
	afterSeq   *int64
	afterTime  *time.Time
	generation string
}

const opSnapshot = "snapshot"

var allOps = []string{"insert", "update", "delete", opSnapshot}

func parseRequest(raw reader.Request) (request, error) {
	if err := raw.Check("tables", "ops", "after_seq", "generation", "after_time"); err != nil {
		return request{}, err
	}
	lists, err := raw.Lists("tables", "ops")
	if err != nil {
		return request{}, err
	}
	r := request{typedTables: lists["tables"]}
	for _, typed := range lists["ops"] {
		op := strings.ToLower(typed)
		if !slices.Contains(allOps, op) {
			return request{}, reader.BadRequest("ops", "%.64q is not one of %s", typed, strings.Join(allOps, ", "))
		}
		if !slices.Contains(r.ops, op) {
			r.ops = append(r.ops, op)
		}
	}
	return r, r.parseStart(raw)
}

func (r *request) parseStart(raw reader.Request) error {
	cursor, err := raw.Cursor(cursorSource)
	if err != nil {
		return err
	}
	if cursor != nil {
		at, err := decodePosition(*cursor)
		r.cursor = &at
		return err
	}
	if r.generation, err = raw.Text("generation"); err != nil {
		return err
	}

	start, err := raw.Start("after_seq", "after_time")
	switch start {
	case "from":
		r.from, err = raw.From("now", "oldest", opSnapshot)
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
