package pgread

import (
	"context"
	"fmt"

	"github.com/pgfeed/pgfeed/internal/pgcode"
	"github.com/pgfeed/pgfeed/reader"
)

// Readable is a SQL condition: the table exists and this role may read it.
func Readable(table string) string {
	return fmt.Sprintf("coalesce(has_table_privilege(to_regclass('%s'), 'SELECT'), false)", table)
}

// HasTrigger reports whether a table has an enabled trigger of one of the names.
func HasTrigger(ctx context.Context, db Querier, table string, names ...string) (found bool, err error) {
	err = db.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = to_regclass($1) AND tgname::text = ANY ($2) AND tgenabled IN ('O', 'A'))`,
		table, names).Scan(&found)
	return found, err
}

// Misconfigured returns the error for a database that its operator must mend.
func Misconfigured(format string, args ...any) *reader.Error {
	return &reader.Error{Code: reader.CodeUnavailable, Message: fmt.Sprintf(format, args...)}
}

// Explain turns the failures that no retry will mend into errors with a
// remedy. The database is described as in "a Memento database".
func Explain(err error, database string) error {
	switch {
	case pgcode.Is(err, pgcode.NoSuchTable, pgcode.NoSuchColumn, pgcode.NoSuchSchema):
		return Misconfigured("this is not %s: %s; check --source and --database-url", database, pgcode.Message(err))
	case pgcode.Is(err, pgcode.NoPrivilege):
		return Misconfigured("%s; grant SELECT on it to pgfeed's role", pgcode.Message(err))
	}
	return err
}
