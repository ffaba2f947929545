package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// ledgerColumns are those of an ordinary table.
const ledgerColumns = "id int PRIMARY KEY, owner text, amount numeric, note text, changed_at timestamptz DEFAULT now()"

// The bare trigger is the audit trail that people write by hand.
const captureTablesSQL = `
	CREATE TABLE untracked (` + ledgerColumns + `);
	CREATE TABLE audited (LIKE untracked INCLUDING ALL);
	CREATE TABLE tracked (LIKE untracked INCLUDING ALL);
	CREATE TABLE audit (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, old json, new json);
	CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO audit (old, new) VALUES (to_json(OLD), to_json(NEW));
		RETURN NULL;
	END $$;
	CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON audited FOR EACH ROW EXECUTE FUNCTION audit()`

// writes are measured in this order. Each has the table as %[1]s, and as $1 the number of rows or, row by row, one's id.
var writes = []struct {
	metric     metric
	sql        string
	isRowByRow bool
}{
	{"insert µs", `INSERT INTO %[1]s SELECT n, 'owner ' || n, n, repeat('x', 80) FROM generate_series(1, $1::int) n`, false},
	{"update µs", `UPDATE %[1]s SET amount = amount + 1 WHERE id <= $1`, false},
	{"upsert µs", `INSERT INTO %[1]s (id) SELECT generate_series(1, $1::int) ON CONFLICT (id) DO UPDATE SET amount = 0`, false},
	{"update µs, row by row", `UPDATE %[1]s SET amount = amount + 1 WHERE id = $1`, true},
	{"delete µs", `DELETE FROM %[1]s WHERE id <= $1`, false},
}

func captureWorkload(ctx context.Context, b *bench) (report, error) {
	const bare = "bare trigger"
	rows := b.count(30_000)
	result := report{load: fmt.Sprintf("CPU of the writer's backend for each of %d rows: in one statement, or for a tenth of them in a transaction each.", rows)}
	for _, write := range writes {
		result.columns = append(result.columns, write.metric)
		result.targets = append(result.targets, target{of: pgfeedName, against: bare, metric: write.metric, atMost: 2})
	}
	err := b.withTables(ctx, captureTablesSQL, []string{"tracked"}, func(db *database) (err error) {
		writing := func(name, table string) contender {
			return contender{name, func(ctx context.Context) (figures, error) { return db.measureWrites(ctx, table, rows) }}
		}
		result.rows, err = b.compare(ctx, writing(bare, "audited"), writing("no trigger", "untracked"), writing(pgfeedName, "tracked"))
		return err
	})
	return result, err
}

// withTables lends use a database in which some tables are tracked.
func (b *bench) withTables(ctx context.Context, sql string, tracked []string, use func(*database) error) error {
	return b.withEmptyDatabase(ctx, func(db *database) error {
		if _, err := db.pool.Exec(ctx, sql); err != nil {
			return err
		}
		if err := b.command(ctx, db, append([]string{"track"}, tracked...)...); err != nil {
			return err
		}
		return use(db)
	})
}

func (db *database) measureWrites(ctx context.Context, table string, rows int) (figures, error) {
	conn, err := pgx.Connect(ctx, db.url)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	if _, err := conn.Exec(ctx, "TRUNCATE "+table+", audit, pgfeed.inbox"); err != nil {
		return nil, err
	}

	result, backend := figures{}, int(conn.PgConn().PID())
	for _, write := range writes {
		first, count := rows, rows
		if write.isRowByRow {
			count = max(1, rows/10)
			first = rows - count + 1
		}
		before, err := usageOf(backend)
		for n := first; n <= rows && err == nil; n++ {
			_, err = conn.Exec(ctx, fmt.Sprintf(write.sql, table), n)
		}
		if err != nil {
			return nil, err
		}
		after, err := usageOf(backend)
		if err != nil {
			return nil, err
		}
		result[write.metric] = microseconds(after.cpu-before.cpu) / float64(count)
	}
	return result, nil
}

// onTables is a contender that gets such a database for each run.
func (b *bench) onTables(name, sql string, tracked []string, measure func(context.Context, *database) (figures, error)) contender {
	return contender{name, func(ctx context.Context) (measured figures, err error) {
		err = b.withTables(ctx, sql, tracked, func(db *database) error {
			measured, err = measure(ctx, db)
			return err
		})
		return measured, err
	}}
}

const memoryPerTable metric = "KiB/table"

// memoryWorkload is what a connection keeps for each tracked table that it has written, such as the plans of its triggers.
func memoryWorkload(ctx context.Context, b *bench) (report, error) {
	tables := ledgers(b.count(300))
	rows, err := b.compare(ctx, b.onTables(pgfeedName, ledgersSQL(2*len(tables)), tables, func(ctx context.Context, db *database) (figures, error) {
		tracked, err := db.memoryPerTable(ctx, tables)
		if err != nil {
			return nil, err
		}
		untracked, err := db.memoryPerTable(ctx, ledgers(2 * len(tables))[len(tables):])
		return figures{memoryPerTable: tracked - untracked}, err
	}))
	return report{
		load:    fmt.Sprintf("Growth of a backend's private memory as it inserts, updates and deletes in each of %d tracked tables, less that for untracked ones.", len(tables)),
		columns: []metric{memoryPerTable},
		rows:    rows,
		targets: []target{{of: pgfeedName, metric: memoryPerTable, atMost: 60}},
	}, err
}

// memoryPerTable leaves out the first table, which pays for what all share.
func (db *database) memoryPerTable(ctx context.Context, tables []string) (kibibytes float64, err error) {
	conn, err := pgx.Connect(ctx, db.url)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close(ctx) }()
	sizes := make([]float64, len(tables))
	for i, table := range tables {
		for _, sql := range []string{"INSERT INTO %s VALUES (1, 'owner', 1, 'note')", "UPDATE %s SET amount = 2", "DELETE FROM %s"} {
			if _, err := conn.Exec(ctx, fmt.Sprintf(sql, table)); err != nil {
				return 0, err
			}
		}
		if sizes[i], err = privateMiB(int(conn.PgConn().PID())); err != nil {
			return 0, err
		}
	}
	return (sizes[len(sizes)-1] - sizes[0]) * 1024 / float64(len(sizes)-1), nil
}
