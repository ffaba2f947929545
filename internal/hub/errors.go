package hub

import (
	"context"
	"errors"
	"fmt"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/reader"
)

var (
	// ErrShuttingDown ends every subscription of a hub that has stopped.
	ErrShuttingDown = &reader.Error{
		Code: reader.CodeShuttingDown, Retry: true,
		Message: "the server is shutting down; reconnect and resume from your last cursor",
	}
	errBehindCursor = &reader.Error{
		Code: reader.CodeUnavailable, Retry: true,
		Message: "this server's database has not reached the cursor; try again later, or on another server",
	}
	errEarlyStart = &reader.Error{
		Code: reader.CodeUnavailable, Retry: true,
		Message: "earlier changes are still being numbered, so where now lies is not known yet; try again",
	}
	errClosed = fmt.Errorf("fanout: the subscription is closed: %w", context.Canceled)
)

// endsStream reports whether waiting would not help a stream: its position is
// lost, or it is blocked by a cause that its source calls lasting.
func endsStream(err error) bool {
	coded, ok := errors.AsType[*reader.Error](err)
	return ok && (reader.Classify(err) == reader.LostPosition || !coded.Retry)
}

// describe returns an error that a client may see. A database's own words go to
// the log alone, since they name hosts and roles.
func describe(err error) *reader.Error {
	if coded, ok := errors.AsType[*reader.Error](err); ok {
		return coded
	}
	return &reader.Error{
		Code: reader.CodeUnavailable, Retry: true, IsBlocked: pgcode.Is(err, pgcode.NoPrivilege, pgcode.ReadOnlyTransaction),
		Message: "the database " + pgcode.Summary(err) + "; try again",
	}
}
