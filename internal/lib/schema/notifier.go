package schema

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
)

// notifier is how a source's commits are heard: by a trigger on one table, or by
// that table's membership in the publication. It is a choice, so it has no version.
type notifier struct {
	table, createTrigger string
}

var triggerTable = regexp.MustCompile(`\sON\s+(\S+)`)

// notifier has no table if the set has no trigger, or leaves its table to an empty commitTable.
func (s *Set) notifier(commitTable string) notifier {
	if s.triggerSQL == "" {
		return notifier{}
	}
	fill := strings.NewReplacer("{table}", commitTable).Replace
	return notifier{table: fill(triggerTable.FindStringSubmatch(s.triggerSQL)[1]), createTrigger: fill(s.triggerSQL)}
}

// useTrigger also publishes the table where the role may, so that a server can wake either way.
func (n notifier) useTrigger(ctx context.Context, pool *pgxpool.Pool) error {
	if err := n.addTrigger(ctx, pool); err != nil {
		return err
	}
	if err := n.publish(ctx, pool); !pgcode.Is(err, pgcode.NoPrivilege, pgcode.NotInRequiredState) {
		return err
	}
	return nil
}

func (n notifier) useWAL(ctx context.Context, pool *pgxpool.Pool) error {
	err := n.publish(ctx, pool)
	if pgcode.Is(err, pgcode.NoPrivilege) {
		return fmt.Errorf("%w; run this as the owner of %s, after GRANT CREATE ON DATABASE %s TO that role",
			err, n.table, pgx.Identifier{pool.Config().ConnConfig.Database}.Sanitize())
	}
	if err != nil {
		return err
	}
	return n.dropTrigger(ctx, pool)
}

// do runs statements in which "target" is the table.
func (n notifier) do(ctx context.Context, pool *pgxpool.Pool, statements string) error {
	return execute(ctx, pool, fmt.Sprintf(`DO $$ DECLARE
		target regclass := to_regclass('%s');
		has_trigger boolean := EXISTS (SELECT FROM pg_trigger WHERE tgrelid = target AND tgname = 'pgfeed_notify');
		is_published boolean := EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
		                                WHERE prrelid = target AND pubname = 'pgfeed');
		BEGIN %s END $$`, n.table, statements))
}

func (n notifier) addTrigger(ctx context.Context, pool *pgxpool.Pool) error {
	// A logical replica's apply worker fires only triggers that are enabled always.
	// That takes the table's owner; for anyone else the ordinary trigger serves.
	return n.do(ctx, pool, `
		IF NOT has_trigger THEN `+n.createTrigger+` END IF;
		IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = target AND tgname = 'pgfeed_notify' AND tgenabled <> 'A') THEN
			BEGIN
				ALTER TABLE `+n.table+` ENABLE ALWAYS TRIGGER pgfeed_notify;
			EXCEPTION WHEN insufficient_privilege THEN NULL;
			END;
		END IF;`)
}

// dropTrigger fails for a table that does not exist, so that a wrong database does not pass unnoticed.
func (n notifier) dropTrigger(ctx context.Context, pool *pgxpool.Pool) error {
	return n.do(ctx, pool, `PERFORM '`+n.table+`'::regclass; IF has_trigger THEN DROP TRIGGER pgfeed_notify ON `+n.table+`; END IF;`)
}

func (n notifier) publish(ctx context.Context, pool *pgxpool.Pool) error {
	return n.do(ctx, pool, `
		IF is_published THEN RETURN; END IF;
		IF pg_get_replica_identity_index(target) IS NULL AND (SELECT relreplident <> 'f' FROM pg_class WHERE oid = target) THEN
			RAISE object_not_in_prerequisite_state USING MESSAGE = format(
				'publishing %1$s would make its updates fail; run ALTER TABLE %1$s REPLICA IDENTITY FULL', target);
		END IF;
		IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = 'pgfeed') THEN
			CREATE PUBLICATION pgfeed WITH (publish = 'insert, update');
		END IF;
		ALTER PUBLICATION pgfeed ADD TABLE `+n.table+`;`)
}

// unpublish takes the set's table out of the publication, which goes with its last.
// A set that leaves its table open has all those that no other set names.
func (s *Set) unpublish(ctx context.Context, tx pgx.Tx) error {
	sources, err := others(ctx, tx, s.name)
	if err != nil {
		return err
	}
	taken := []string{}
	for _, other := range sources {
		if table := other.notifier("").table; table != "" {
			taken = append(taken, table)
		}
	}
	statements, err := queryTexts(ctx, tx, `
		SELECT 'ALTER PUBLICATION pgfeed DROP TABLE ONLY ' || prrelid::regclass || ';' FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
		WHERE pubname = 'pgfeed' AND CASE $1::text WHEN '' THEN NOT EXISTS (SELECT FROM unnest($2::text[]) name WHERE to_regclass(name) = prrelid)
		                             ELSE prrelid = to_regclass(nullif($1, '')) END`, s.notifier("").table, taken)
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, strings.Join(statements, "")+`DO $$ BEGIN
		IF EXISTS (SELECT FROM pg_publication p WHERE pubname = 'pgfeed' AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid)) THEN
			DROP PUBLICATION pgfeed;
		END IF;
	END $$`)
	return err
}

// hasPlainTable reports whether the table's name can stand in the statements. No other is ever installed.
func (n notifier) hasPlainTable() bool { return n.table != "" && !strings.ContainsAny(n.table, `'$\`) }
