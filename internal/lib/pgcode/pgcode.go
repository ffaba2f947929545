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
	InvalidName         = "42602"
	NoSuchColumn        = "42703"
	NoSuchObject        = "42704"
	AmbiguousFunction   = "42725"
	NoSuchFunction      = "42883"
	NoSuchTable         = "42P01"
	InvalidFunction     = "42P13"
	OutOfResources      = "53"
	NotInRequiredState  = "55000"
	PastLimit           = "54"
	ObjectInUse         = "55006"
	NoSuchFile          = "58P01"
	LockNotAvailable    = "55P03"
	Cancelled           = "57014"
	ReadOnlyTransaction = "25006"
	// Raised is what RAISE gives, as in pgfeed's own functions.
	Raised = "P0001"
	// OtherFormat is pgfeed's own, for a database of another release. Its message has the remedy, and is safe to show.
	OtherFormat = "PF001"
)

// Is reports whether Postgres refused with one of the codes.
func Is(err error, codes ...string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(refusal.Code, code) })
}

// IsFatal reports whether Postgres refused or ended the connection, and not just a statement.
func IsFatal(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.SeverityUnlocalized != "ERROR"
}

// Message returns Postgres's own words, without what was wrapped around them.
func Message(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Message
	}
	return err.Error()
}

// Summary says what a database did, in words that are safe to show to a client.
// Postgres's own can name hosts and roles, or quote a row.
func Summary(err error) string {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	switch {
	case refused && refusal.ConstraintName == "visible_commit":
		return "has a commit that is not visible yet, as when it waits for a synchronous standby"
	case refused && IsFatal(err) && refusal.Code == "08P01":
		return "or its pooler refuses the connection"
	case Is(err, LockNotAvailable, Deadlock):
		return "is held up by another transaction's lock"
	case Is(err, Cancelled):
		return "takes too long to answer"
	case Is(err, NoPrivilege):
		return "denies pgfeed's role a privilege"
	case Is(err, ReadOnlyTransaction):
		return "is read-only"
	case Is(err, OutOfResources):
		return "is out of disk, memory or connections"
	case refused && !IsFatal(err):
		return "refuses a statement (SQLSTATE " + refusal.Code + ")"
	}
	return "does not answer"
}
