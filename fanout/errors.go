package fanout

import (
	"errors"

	"github.com/pgfeed/pgfeed/reader"
)

var (
	errShuttingDown = &reader.Error{
		Code: reader.CodeShuttingDown, Retry: true,
		Message: "the server is shutting down; reconnect and resume from your last cursor",
	}
	// The cause goes to the log alone, since it names hosts and roles.
	errDatabase = &reader.Error{
		Code: reader.CodeUnavailable, Retry: true,
		Message: "the database does not answer; try again with your last cursor",
	}
	errBehindCursor = &reader.Error{
		Code: reader.CodeUnavailable, Retry: true,
		Message: "this server's database has not reached the cursor; try again later, or on another server",
	}
	errClosed = errors.New("fanout: the subscription is closed")
)

// isLasting tells an error that ends a stream from one that a retry may mend.
func isLasting(err error) bool {
	_, lasting := errors.AsType[*reader.Error](err)
	return lasting
}
