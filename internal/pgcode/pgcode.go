// Package pgcode tells Postgres's errors apart.
package pgcode

import (
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// The codes that pgfeed acts on. One of two characters stands for its class.
const (
	DataException       = "22"
	DependentObjects    = "2BP01"
	NoSuchSchema        = "3F000"
	Deadlock            = "40P01"
	NoPrivilege         = "42501"
	NoSuchColumn        = "42703"
	NoSuchTable         = "42P01"
	NotInRequiredState  = "55000"
	LockNotAvailable    = "55P03"
	Cancelled           = "57014"
	ReadOnlyTransaction = "25006"
)

// Is reports whether Postgres refused with one of the codes.
func Is(err error, codes ...string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(refusal.Code, code) })
}

// Message returns Postgres's own words, without what was wrapped around them.
func Message(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Message
	}
	return err.Error()
}
