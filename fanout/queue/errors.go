package queue

import (
	"errors"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/reader"
)

// cause says why something failed, in words that a client may see. A database's
// own words go to the log alone.
func cause(err error) string {
	if coded, ok := errors.AsType[*reader.Error](err); ok {
		return coded.Message
	}
	if pgcode.Is(err, pgcode.OtherFormat) {
		return pgcode.Message(err)
	}
	if pgcode.Is(err, pgcode.NoSuchSchema, pgcode.NoSuchFunction, pgcode.NoSuchTable, pgcode.NoSuchColumn) {
		return "the queues' tables are missing or of an earlier release; run `pgfeed migrate`"
	}
	return "the queues' database " + pgcode.Summary(err)
}

func unavailable(message string) *reader.Error {
	return &reader.Error{Code: reader.CodeUnavailable, Retry: true, Message: message}
}

var errNotFound = &reader.Error{
	Code: reader.CodeNotFound, Message: "there is no such queue: it was never made, was deleted, or went unwatched for its idle_ttl",
}
