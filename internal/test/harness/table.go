package harness

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const ShopSQL = `
	CREATE TABLE docs (id int PRIMARY KEY, revision int NOT NULL);
	CREATE TABLE notes (id int PRIMARY KEY, revision int NOT NULL) PARTITION BY HASH (id);
	CREATE TABLE notes_0 PARTITION OF notes FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE notes_1 PARTITION OF notes FOR VALUES WITH (MODULUS 2, REMAINDER 1)`

// tableWorld has one writer, so its model knows every change and its number.
type tableWorld struct {
	t       *testing.T
	db      *pgtest.Database
	random  *rand.Rand
	rows    ledger.Rows
	changes []ledger.Entry
	// most is the size of the largest transaction.
	most int
	// tables is the filter for all that the model knows.
	tables string
	// start lies before the changes from kept on, as nextStart does before those from nextKept on.
	start, nextStart string
	kept, nextKept   int
}

func newTableWorld(t *testing.T, db *pgtest.Database, random *rand.Rand) World {
	db.Do(ShopSQL)
	Track(t, db, "docs", "public.notes")
	w := &tableWorld{t: t, db: db, random: random, rows: ledger.Rows{}, most: 3, start: "from=oldest", nextStart: "from=oldest"}
	w.Step()
	return w
}

func (w *tableWorld) Step() {
	var sql strings.Builder
	for range 1 + w.random.IntN(w.most) {
		sql.WriteString(w.change([]string{"public.docs", "public.notes"}[w.random.IntN(2)], w.random.IntN(25), w.random.IntN(3) == 0))
	}
	if w.random.IntN(10) == 0 {
		w.db.Do("BEGIN; DELETE FROM docs; ROLLBACK")
	}
	w.db.Do(sql.String())
}

// change adds a change to the model, and returns its SQL.
func (w *tableWorld) change(table string, id int, remove bool) (sql string) {
	row, seq := ledger.RowID(table, map[string]string{"id": fmt.Sprint(id)}), len(w.changes)+1
	op, data := "update", fmt.Sprintf(`{"id":%d,"revision":%d}`, id, seq)
	sql = fmt.Sprintf("INSERT INTO %s VALUES (%d, %d) ON CONFLICT (id) DO UPDATE SET revision = %[3]d;", table, id, seq)
	if w.rows[row] == "" {
		op = "insert"
	}
	w.rows[row] = data
	if remove && op == "update" {
		op, data, sql = "delete", "null", fmt.Sprintf("DELETE FROM %s WHERE id = %d;", table, id)
		delete(w.rows, row)
	}
	w.changes = append(w.changes, ledger.Entry{Block: int64(seq), ID: op + " " + row + " " + data})
	return sql
}

// Every client's stream ends in this transaction, so none can be done early.
func (w *tableWorld) Settle() {
	w.db.Do(w.change("public.docs", -len(w.changes), false) + w.change("public.notes", -len(w.changes), false))
}

func (w *tableWorld) PruneAll() { w.db.Do("SELECT pgfeed.prune_changes(1000000, '0')") }

func (w *tableWorld) RandomSubscription(random *rand.Rand) *Subscription {
	if random.IntN(3) == 0 {
		return &Subscription{Request: "from=snapshot" + w.tables, rows: w.rows}
	}
	filter := [][2]string{{w.tables, ""}, {"&tables=notes", " public.notes "}, {"&ops=insert&tables=docs", "insert public.docs "}}[random.IntN(3)]
	first := w.kept
	return &Subscription{Request: w.start + filter[0], Events: func() (want []ledger.Entry) {
		for _, change := range w.changes[first:] {
			if strings.Contains(change.ID, filter[1]) {
				want = append(want, change)
			}
		}
		return want
	}}
}

func (w *tableWorld) WholeSubscription() *Subscription {
	return &Subscription{Request: "from=oldest" + w.tables, Events: func() []ledger.Entry { return w.changes }}
}

// The table visits is tracked beside the model's, and has its losses.
func (w *tableWorld) Enlarge() {
	w.db.Do(BankSQL)
	Track(w.t, w.db, "visits")
	w.most, w.tables = 2*largeStep, "&tables=docs,notes"
}

// The servers prune the log themselves, so this only moves the start of new clients.
func (w *tableWorld) Trim() {
	w.start, w.kept, w.nextKept = w.nextStart, w.nextKept, len(w.changes)
	must(w.t, w.db.QueryRow(w.t.Context(),
		"SELECT format('after_seq=%s&generation=%s', last_seq, generation) FROM pgfeed.log_head()").Scan(&w.nextStart))
}

func (*tableWorld) Maintenance(round int) []string {
	// Only visits is altered. An ALTER and a VACUUM FULL between two audits look like a rewrite, which ends a copy.
	return slices.Concat(rewritingDDL("docs", "revision")[1:], rewritingDDL("notes", "revision")[1:], MaintenanceOfVisits(round))
}

const BankSQL = `
	CREATE TYPE mood AS ENUM ('mood 0');
	CREATE TABLE outbox (id bigint PRIMARY KEY);
	CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
	CREATE TABLE visits (id int PRIMARY KEY, count int, mood mood DEFAULT 'mood 0') PARTITION BY RANGE (id);
	CREATE TABLE visits_first PARTITION OF visits FOR VALUES FROM (0) TO (1000)`

// MaintenanceOfVisits returns the statements of each round of maintenance on the table visits.
func MaintenanceOfVisits(round int) []string {
	return strings.Split(fmt.Sprintf(`CREATE TABLE visits_%[1]d PARTITION OF visits FOR VALUES FROM (%[1]d000) TO (%[2]d000)
		ALTER TABLE visits ADD extra_%[1]d int DEFAULT %[1]d
		ALTER TYPE mood ADD VALUE 'added %[1]d'
		ALTER TYPE mood RENAME VALUE 'mood %[3]d' TO 'mood %[1]d'
		TRUNCATE visits_first
		ALTER TABLE visits RENAME extra_%[1]d TO renamed_%[1]d
		ALTER TABLE visits ALTER renamed_%[1]d TYPE text
		DROP TABLE IF EXISTS visits_%[3]d`, round, round+1, round-1), "\n")
}

const tenantsSQL = `
	CREATE TABLE orders (id int PRIMARY KEY, tenant int, price numeric, state char(4), note text) PARTITION BY HASH (id);
	CREATE TABLE orders_0 PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE orders_1 PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	CREATE TABLE payroll (id int PRIMARY KEY, tenant int)`

func NewTenants(t *testing.T) *pgtest.Database {
	db := pgtest.New(t)
	db.Do(tenantsSQL)
	Track(t, db, "orders", "payroll")
	return db
}
