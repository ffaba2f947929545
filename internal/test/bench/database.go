package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/sim/mementosim"
	"github.com/pgfeed/pgfeed/migrations"
)

// finalityLag is short, so that a short warm-up reaches the steady state, in
// which pgfeed also tells subscribers what has become final.
const finalityLag = 2

// A deferred trigger runs as the commit begins, so latency leaves out the time
// that the writer spent on its inserts. Postgres and the clients share a clock.
const commitClockSQL = `
	CREATE UNLOGGED TABLE commit_times (block_num bigint, began timestamptz);
	CREATE FUNCTION note_commit_time() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO commit_times VALUES (NEW.block_num, clock_timestamp());
		RETURN NULL;
	END $$;
	CREATE CONSTRAINT TRIGGER note_commit_time AFTER UPDATE ON sync
	DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note_commit_time()`

// database is a migrated Memento database with some history, and its writer.
type database struct {
	url     string
	pool    *pgxpool.Pool
	writer  *mementosim.Writer
	history history
}

// withDatabase lends use a new Memento database.
func (b *bench) withDatabase(ctx context.Context, past history, use func(*database) error) error {
	return b.withEmptyDatabase(ctx, func(db *database) error {
		db.history = past
		if err := db.fill(ctx); err != nil {
			return err
		}
		return use(db)
	})
}

// withEmptyDatabase lends use a new database, and drops it afterwards.
func (b *bench) withEmptyDatabase(ctx context.Context, use func(*database) error) (err error) {
	admin, err := pgx.Connect(ctx, b.postgres.URL("postgres"))
	if err != nil {
		return err
	}
	defer func() { _ = admin.Close(ctx) }()
	name := "bench_" + strings.ToLower(rand.Text())
	if _, err := admin.Exec(ctx, "CREATE DATABASE "+name); err != nil {
		return err
	}
	defer func() {
		_, dropErr := admin.Exec(ctx, "DROP DATABASE "+name+" WITH (FORCE)")
		err = errors.Join(err, dropErr)
	}()

	db := &database{url: b.postgres.URL(name)}
	if db.pool, err = pgxpool.New(ctx, db.url); err != nil {
		return err
	}
	defer db.pool.Close()
	return use(db)
}

func (db *database) fill(ctx context.Context) (err error) {
	if db.writer, err = mementosim.New(ctx, db.pool); err != nil {
		return err
	}
	db.writer.FinalityLag = finalityLag
	if err := db.history.write(ctx, db.pool, db.writer); err != nil {
		return err
	}
	if err := migrations.Up(ctx, db.pool, migrations.Memento); err != nil {
		return err
	}
	_, err = db.pool.Exec(ctx, commitClockSQL)
	return err
}

// commitTimes returns when the commit of each block began, in Unix nanoseconds.
func (db *database) commitTimes(ctx context.Context) (map[int64]int64, error) {
	rows, err := db.pool.Query(ctx, `SELECT block_num, began FROM commit_times`)
	if err != nil {
		return nil, err
	}
	var (
		times = map[int64]int64{}
		block int64
		began time.Time
	)
	_, err = pgx.ForEachRow(rows, []any{&block, &began}, func() error {
		times[block] = began.UnixNano()
		return nil
	})
	return times, err
}

// number runs a query for one number.
func (db *database) number(ctx context.Context, query string, args ...any) (value float64, err error) {
	err = db.pool.QueryRow(ctx, query, args...).Scan(&value)
	return value, err
}

// postgresCPU is what all of Postgres's processes have taken, those that have ended too.
func (db *database) postgresCPU(ctx context.Context) (time.Duration, error) {
	var (
		own  int
		pids []int
	)
	if err := db.pool.QueryRow(ctx, "SELECT pg_backend_pid(), array_agg(pid) FROM pg_stat_activity").Scan(&own, &pids); err != nil {
		return 0, err
	}
	total, err := parentCPU(own)
	for _, pid := range pids {
		used, _ := usageOf(pid) // One that has just ended counts as nothing.
		total += used.cpu
	}
	return total, err
}

// ledgersSQL makes the tables ledger_1 and so on, each in a transaction of its own, since one could not hold all the locks.
func ledgersSQL(count int) string {
	return fmt.Sprintf(`DO $$ BEGIN FOR n IN 1..%d LOOP
		EXECUTE format('CREATE TABLE ledger_%%s (%s)', n); COMMIT;
	END LOOP; END $$`, count, ledgerColumns)
}

func ledgers(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("ledger_", i+1)
	}
	return names
}
