package listener

import (
	"context"
	"fmt"
	"regexp"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/reader"
)

var namesThisListener = regexp.MustCompile(`(?i)\*|\b` + walApplicationName + `\b`)

// checkWAL returns a [*reader.Error], with the statement that mends it, if a slot would be useless or harmful.
func (l *Listener) checkWAL(ctx context.Context) error {
	var (
		level, standbys, unpublished string
		cannotDecode, hasSlots       bool
	)
	tables := []string{l.source.CommitTable()}
	if described, ok := l.source.(interface{ Traits() reader.Traits }); ok {
		tables = append(tables, described.Traits().MoreCommitTables...)
	}
	err := l.pool.QueryRow(ctx, `
		SELECT current_setting('wal_level'), current_setting('synchronous_standby_names'),
		       (SELECT coalesce(min(name), '') FROM unnest($1::text[]) name WHERE NOT EXISTS (
		           SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE pubname = 'pgfeed' AND prrelid = to_regclass(name))),
		       pg_is_in_recovery() AND current_setting('server_version_num')::int < 160000,
		       current_setting('max_replication_slots') <> '0' AND current_setting('max_wal_senders') <> '0'`,
		tables).Scan(&level, &standbys, &unpublished, &cannotDecode, &hasSlots)
	switch {
	case err != nil:
		return err
	case cannotDecode:
		return cannotListen("the database is a standby, which cannot decode its WAL before PostgreSQL 16")
	case level != "logical":
		return cannotListen(fmt.Sprintf("wal_level is %s; run ALTER SYSTEM SET wal_level = logical and restart Postgres", level))
	case !hasSlots:
		return cannotListen("replication is turned off; run ALTER SYSTEM SET max_replication_slots = 10, the same for max_wal_senders, and restart Postgres")
	case namesThisListener.MatchString(standbys):
		return cannotListen(fmt.Sprintf("with synchronous_standby_names = '%s', pgfeed would count as a standby that keeps commits safe; "+
			"run ALTER SYSTEM SET synchronous_standby_names = 'names of the real ones' and SELECT pg_reload_conf()", standbys))
	case unpublished != "":
		return cannotListen(fmt.Sprintf("the publication pgfeed lacks %s; run `pgfeed migrate --source %s --wake wal`", unpublished, l.source.Kind()))
	}
	return nil
}

func (l *Listener) role() string { return pgx.Identifier{l.pool.Config().ConnConfig.User}.Sanitize() }
