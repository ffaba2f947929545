package readertest

import (
	"context"
	"io"
	"maps"
	"math"
	"net/url"
	"slices"
	"testing"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// Parse returns what a source makes of a request.
func Parse(source reader.Source, request reader.Request) (driver.Query, error) {
	return source.(driver.Source).Syntax().Parse(params.Values(request))
}

// OpenReader parses a request and opens its reader, as the hub does.
func OpenReader(source reader.Source, request reader.Request) (driver.Reader, error) {
	query, err := Parse(source, request)
	if err != nil {
		return nil, err
	}
	return source.(driver.Source).Open(query)
}

// Tail returns a source's reader of every event from now on.
func Tail(source reader.Source, reversible bool) driver.Tail {
	return source.(driver.Source).Tail(reversible)
}

// Narrow holds a request to a grant, as the hub does. Both are query strings.
func Narrow(ctx context.Context, source reader.Source, request, grant string) (driver.Query, error) {
	values, _ := url.ParseQuery(request)
	query, err := Parse(source, reader.Request(values))
	if err != nil {
		return driver.Query{}, err
	}
	values, _ = url.ParseQuery(grant)
	lists, err := params.Values(values).Lists(slices.Collect(maps.Keys(values))...)
	if err != nil {
		return driver.Query{}, err
	}
	granted, err := source.(driver.Source).Syntax().ParseGrant(lists)
	if err != nil {
		return driver.Query{}, err
	}
	// A test of filters may read the past.
	granted.Allowance = driver.Allowance{History: true, Old: true, Context: true}
	return granted.Narrow(ctx, source.(driver.Source), query)
}

func hasForks(source reader.Source) bool { return source.(driver.Source).Syntax().HasForks }

// ReadAll returns a tail's events from a cursor to the tip, and closes it.
func ReadAll(t *testing.T, tail driver.Tail, after reader.Cursor) []*driver.Event {
	if closer, ok := tail.(io.Closer); ok {
		defer func() { _ = closer.Close() }()
	}
	return (&trial{t: t}).drain(&walker{tail, after}, math.MaxInt32)
}
