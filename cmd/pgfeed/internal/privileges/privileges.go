// Package privileges finds what a server's role lacks in a database, and grants it.
package privileges

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// QueueTables are those that a server with queues writes.
var QueueTables = []string{
	"pgfeed.instances", "pgfeed.queues", "pgfeed.queue_filters", "pgfeed.queue_watchers", "pgfeed.queue_items", "pgfeed.queue_parked", "pgfeed.queue_removals",
}

// Needs are what a server does in one database. It also needs to connect, and to use the schemas of these.
type Needs struct {
	// Read and Write are tables, named as in SQL. One that does not exist is passed over.
	Read, Write []string
	// Execute are the names of functions in the schema pgfeed.
	Execute []string
}

// lackingSQL gives a statement for each object on which the role $1 lacks a privilege.
// A GRANT by a role that may not give it can end with a mere warning, so that is asked beforehand.
const lackingSQL = `
	WITH tables AS (
		SELECT c.oid, relname, relnamespace, relowner, privilege, place FROM (
			SELECT unnest($2::text[]), 'SELECT', 1::bigint
			UNION SELECT name, privilege, place FROM unnest($3::text[]) name, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) WITH ORDINALITY p (privilege, place)
		) needed (name, privilege, place) JOIN pg_class c ON c.oid = to_regclass(name)
	), lacking (rank, object, owner, privilege, place, may_grant) AS (
		SELECT 1, format('DATABASE %I', datname), datdba, 'CONNECT', 1, has_database_privilege(oid, 'CONNECT WITH GRANT OPTION')
		FROM pg_database WHERE datname = current_database() AND NOT has_database_privilege($1::oid, oid, 'CONNECT')
		UNION SELECT 2, format('SCHEMA %I', nspname), nspowner, 'USAGE', 1, has_schema_privilege(oid, 'USAGE WITH GRANT OPTION')
		FROM pg_namespace WHERE oid IN (SELECT relnamespace FROM tables) AND NOT has_schema_privilege($1::oid, oid, 'USAGE')
		UNION SELECT 3, format('TABLE %s.%I', relnamespace::regnamespace, relname), relowner, privilege, place, has_table_privilege(oid, privilege || ' WITH GRANT OPTION')
		FROM tables WHERE NOT has_table_privilege($1::oid, oid, privilege)
		UNION SELECT 4, format('FUNCTION pgfeed.%I(%s)', proname, oidvectortypes(proargtypes)), proowner, 'EXECUTE', 1, has_function_privilege(oid, 'EXECUTE WITH GRANT OPTION')
		FROM pg_proc WHERE pronamespace = to_regnamespace('pgfeed') AND proname::text = ANY ($4::text[]) AND NOT has_function_privilege($1::oid, oid, 'EXECUTE')
	)
	SELECT format('GRANT %s ON %s TO %s;', string_agg(privilege, ', ' ORDER BY place), object, $1::oid::regrole), object, owner::regrole::text, bool_and(may_grant)
	FROM lacking GROUP BY rank, object, owner ORDER BY rank, object`

// Plan is the statements that give a role what it lacks.
type Plan struct {
	pool           *pgxpool.Pool
	database, role string
	statements     []string
}

// Plan changes nothing. It fails if the pool's own role may not grant all that is lacking.
func (n Needs) Plan(ctx context.Context, pool *pgxpool.Pool, role string) (Plan, error) {
	p := Plan{pool: pool, role: role}
	var id *uint32
	if err := pool.QueryRow(ctx, "SELECT current_database(), (SELECT oid FROM pg_roles WHERE rolname::text = $1)", role).Scan(&p.database, &id); err != nil {
		return p, err
	}
	if id == nil {
		return p, fmt.Errorf("the server of the database %q has no role %q; give its name without quotes and in its own case, or make it with CREATE ROLE", p.database, role)
	}
	rows, err := pool.Query(ctx, lackingSQL, *id, n.Read, n.Write, n.Execute)
	if err != nil {
		return p, err
	}
	var (
		statement, object, owner string
		mayGrant                 bool
	)
	_, err = pgx.ForEachRow(rows, []any{&statement, &object, &owner, &mayGrant}, func() error {
		if !mayGrant {
			kind, name, _ := strings.Cut(object, " ")
			return errors.New("this role may not grant on the " + strings.ToLower(kind) + " " + name + "; run this as its owner, " + owner + ", or as a superuser")
		}
		p.statements = append(p.statements, statement)
		return nil
	})
	return p, err
}

// Apply grants all or nothing.
func (p Plan) Apply(ctx context.Context) error {
	_, err := p.pool.Exec(ctx, strings.Join(p.statements, "\n"))
	return err
}

// String returns the plan as lines of SQL.
func (p Plan) String() string {
	if p.statements == nil {
		return fmt.Sprintf("-- In the database %q, %q has all that it needs already.\n", p.database, p.role)
	}
	return fmt.Sprintf("-- Granted in the database %q:\n%s\n", p.database, strings.Join(p.statements, "\n"))
}
