package migrations

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
)

// notifier is how a source's commits are heard: by a trigger on one table, or by
// that table's membership in the publication. It is a choice, so it has no version.
type notifier struct {
	table, createTrigger string
}

var triggerTable = regexp.MustCompile(`\sON\s+(\S+)`)

// notifierOf reads the file trigger.ddl in a set's folder, which has the
// statement that creates the trigger pgfeed_notify. Only a source's set has one.
// It may leave the table to the options, as {table}.
func notifierOf(set Set, options Options) (n notifier, exists bool) {
	statement, err := files.ReadFile(string(set) + "/trigger.ddl")
	if err != nil {
		return notifier{}, false
	}
	fill := strings.NewReplacer("{table}", options.CommitTable).Replace
	return notifier{table: fill(string(triggerTable.FindSubmatch(statement)[1])), createTrigger: fill(string(statement))}, true
}

// sourceSets returns every set but that of the queues.
func sourceSets() (sets []Set) {
	folders, _ := files.ReadDir(".") // The embedded root always exists.
	for _, folder := range folders {
		if set := Set(folder.Name()); set != Queues {
			sets = append(sets, set)
		}
	}
	return sets
}

// useTrigger also publishes the table where the role may, so that a server can wake either way.
func (n notifier) useTrigger(ctx context.Context, db *sql.DB) error {
	if err := n.addTrigger(ctx, db); err != nil {
		return err
	}
	if err := n.publish(ctx, db); !pgcode.Is(err, pgcode.NoPrivilege, pgcode.NotInRequiredState) {
		return err
	}
	return nil
}

func (n notifier) useWAL(ctx context.Context, db *sql.DB, database string) error {
	err := n.publish(ctx, db)
	if pgcode.Is(err, pgcode.NoPrivilege) {
		return fmt.Errorf("%w; run this as the owner of %s, after GRANT CREATE ON DATABASE %s TO that role",
			err, n.table, pgx.Identifier{database}.Sanitize())
	}
	if err != nil {
		return err
	}
	return n.dropTrigger(ctx, db)
}

// do runs statements in which "target" is the table.
func (n notifier) do(ctx context.Context, db *sql.DB, statements string) error {
	return execute(ctx, db, fmt.Sprintf(`DO $$ DECLARE
		target regclass := to_regclass('%s');
		has_trigger boolean := EXISTS (SELECT FROM pg_trigger WHERE tgrelid = target AND tgname = 'pgfeed_notify');
		is_published boolean := EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
		                                WHERE prrelid = target AND pubname = 'pgfeed');
		BEGIN %s END $$`, n.table, statements))
}

func (n notifier) addTrigger(ctx context.Context, db *sql.DB) error {
	// A logical replica's apply worker fires only triggers that are enabled always.
	// That takes the table's owner; for anyone else the ordinary trigger serves.
	return n.do(ctx, db, `
		IF NOT has_trigger THEN `+n.createTrigger+` END IF;
		IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = target AND tgname = 'pgfeed_notify' AND tgenabled <> 'A') THEN
			BEGIN
				ALTER TABLE `+n.table+` ENABLE ALWAYS TRIGGER pgfeed_notify;
			EXCEPTION WHEN insufficient_privilege THEN NULL;
			END;
		END IF;`)
}

func (n notifier) dropTrigger(ctx context.Context, db *sql.DB) error {
	return n.do(ctx, db, `IF has_trigger THEN DROP TRIGGER pgfeed_notify ON `+n.table+`; END IF;`)
}

func (n notifier) publish(ctx context.Context, db *sql.DB) error {
	return n.do(ctx, db, `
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

func (n notifier) unpublish(ctx context.Context, db *sql.DB) error {
	return n.do(ctx, db, `
		IF is_published THEN ALTER PUBLICATION pgfeed DROP TABLE `+n.table+`; END IF;
		IF EXISTS (SELECT FROM pg_publication p WHERE pubname = 'pgfeed'
		           AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid)) THEN
			DROP PUBLICATION pgfeed;
		END IF;`)
}

// hasPlainTable reports whether the table's name can stand in the statements. No other is ever installed.
func (n notifier) hasPlainTable() bool { return n.table != "" && !strings.ContainsAny(n.table, `'$\`) }
