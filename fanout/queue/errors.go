package queue

import (
	"context"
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

func (s *Store) forClient(err error) error {
	if _, coded := errors.AsType[*reader.Error](err); coded || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	s.logFailure(err)
	return unavailable(cause(err) + "; try again")
}

func (s *Store) logFailure(err error) {
	s.failureLog.Do(func() { s.options.Logger.Warn("a statement failed", "error", err) })
}
