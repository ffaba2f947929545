package pgread

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/reader"
)

// Readable is a SQL condition: the table exists and this role may read it.
func Readable(table string) string {
	return fmt.Sprintf("coalesce(has_table_privilege(to_regclass('%s'), 'SELECT'), false)", table)
}

// Misconfigured returns the error for a database that was not set up for what is asked of it.
func Misconfigured(format string, args ...any) *reader.Error {
	return &reader.Error{Code: reader.CodeUnavailable, Message: fmt.Sprintf(format, args...)}
}

// Blocked returns the error for what an operator may mend at any moment, so
// that clients had better wait.
func Blocked(format string, args ...any) *reader.Error {
	blocked := Misconfigured(format, args...)
	blocked.Retry, blocked.IsBlocked = true, true
	return blocked
}

// Remedies say how to mend a source's database. Each has a %s for Postgres's own words.
type Remedies struct {
	Missing, Denied string
}

// ChainRemedies are those of a source that only reads. The database is
// described as in "a Memento database".
func ChainRemedies(database string) *Remedies {
	return &Remedies{
		Missing: "this is not " + database + ": %s; check --source and --database-url",
		Denied:  "%s; grant SELECT on it to pgfeed's role, as `pgfeed grant ROLE` does",
	}
}

// Explain gives a remedy to the failures that need one. Deploys revoke and
// grant, or drop and create, within moments, so these end no stream.
func (r *Remedies) Explain(err error) error {
	switch {
	case pgcode.Is(err, pgcode.NoSuchTable, pgcode.NoSuchColumn, pgcode.NoSuchSchema, pgcode.NoSuchFunction, pgcode.NoSuchObject):
		return Blocked(r.Missing, pgcode.Message(err))
	case pgcode.Is(err, pgcode.OtherFormat):
		return Blocked("%s", pgcode.Message(err))
	case pgcode.Is(err, pgcode.NoPrivilege) && !pgcode.IsFatal(err):
		return Blocked(r.Denied, pgcode.Message(err))
	}
	return err
}

// Channels is [reader.Source.Channels] for a source that is heard through one of
// some triggers on a table. Missing is the message for a table without any.
func Channels(ctx context.Context, pool *pgxpool.Pool, table string, triggers []string, missing string, channels ...string) ([]string, error) {
	var found bool
	err := pool.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = to_regclass($1) AND tgname::text = ANY ($2) AND tgenabled IN ('O', 'A'))`,
		table, triggers).Scan(&found)
	if err == nil && !found {
		err = Misconfigured("%s", missing)
	}
	if err != nil {
		return nil, err
	}
	return channels, nil
}
