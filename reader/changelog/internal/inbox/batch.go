package inbox

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// A batch has at most this many rows, and ends with the one that brings it to these bytes.
const batchRows, batchBytes = 4000, 2 << 20

// row is one of the inbox.
type row struct {
	// of is the index of its transaction in the batch.
	of     int
	id     int64
	origin uint32
	op     string
	// change has the table and the time for every op, and the rest for insert, update and delete.
	change              segment.Entry
	description, reason string

	oldPlace, newPlace, standingPlace pgtype.TID
	isLate                            bool
	standing                          []byte
}

// batch is the rows that make one segment.
type batch struct {
	transactions []transaction
	rows         []row
	// done counts the transactions that end in it. Open is the next, if it has rows in it too.
	done int
	open *transaction
}

func readSQL(encoding segment.Encoding, most, budget int, ranges string) string {
	return fmt.Sprintf(`
		SELECT range, id, bytes, table_name, origin, op, %s, %s, %s, %s, written_at, description, reason, old_place, new_place, is_late, %s, standing_place
		FROM pgfeed.sequence_changes('read', '{"most": %d, "budget": %d}', %s) AS (
			range integer, id bigint, bytes integer, table_name text, origin oid, op text, key json, data json, old json, context text, written_at timestamptz,
			description text, reason text, old_place tid, new_place tid, is_late boolean, standing json, standing_place tid)`,
		encoding.Key("key"), encoding.Value("data"), encoding.Value("old"), encoding.Value("context"), encoding.Value("standing"), most, budget, ranges)
}

// queryFound reads the rows of the transactions that a search has just found, as far as they are a small result. That spares a lone commit a round trip.
func (b *batch) queryFound(encoding segment.Encoding) pgtx.Query {
	const most, budget = 64, pgtx.SmallResultBytes / 4
	return pgtx.Query{
		// Only the last row can be larger than the budget.
		SQL: readSQL(encoding, most, budget, "nullif(current_setting('pgfeed.found', true), '')::bigint[]") + " WHERE bytes <= " + strconv.Itoa(budget),
		Read: func(rows pgx.Rows) (err error) {
			_, err = b.scan(rows)
			return err
		},
	}
}

// arrange takes the rows of [batch.queryFound] for the transactions as they were found, and gives them another order. It reports false if any is not whole.
func (b *batch) arrange(found, ordered []transaction) bool {
	whole := 0
	for i := range b.rows {
		r := &b.rows[i]
		if r.id == found[r.of].Last {
			whole++
		}
		r.of = slices.Index(ordered, found[r.of])
	}
	slices.SortStableFunc(b.rows, func(a, b row) int { return a.of - b.of })
	b.transactions, b.done = ordered, len(ordered)
	return whole == len(ordered)
}

// readBatch reads the first rows of some transactions.
func readBatch(ctx context.Context, log *store.Log, state *store.State, transactions []transaction) (*batch, error) {
	b := &batch{transactions: transactions, done: len(transactions)}
	if len(transactions) == 0 {
		return b, nil
	}
	ranges := make(store.Ranges, len(transactions))
	for i, t := range transactions {
		ranges[i] = [4]int64{t.Xact, t.Run, t.After, t.Last}
	}
	var bytes int
	err := store.Calls.Fetch(ctx, log.Pool, pgtx.Query{SQL: readSQL(state.Encoding, batchRows, batchBytes, "$1"), Arguments: []any{ranges.Array()}, Read: func(rows pgx.Rows) (err error) {
		bytes, err = b.scan(rows)
		return err
	}})
	if err == nil && (len(b.rows) == batchRows || bytes >= batchBytes) {
		b.cut()
	}
	return b, err
}

func (b *batch) scan(rows pgx.Rows) (total int, err error) {
	var (
		r                                          row
		number, bytes                              int32
		table, op, key, data, old, context, stands pgtype.DriverBytes
		origin                                     pgtype.Uint32
		writtenAt                                  pgtype.Timestamptz
		description, reason                        pgtype.Text
		isLate                                     pgtype.Bool
		values                                     arena
	)
	targets := []any{
		&number, &r.id, &bytes, &table, &origin, &op, &key, &data, &old, &context, &writtenAt, &description, &reason,
		&r.oldPlace, &r.newPlace, &isLate, &stands, &r.standingPlace,
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return 0, err
		}
		// Most rows have the table and the op of the one before.
		if r.change.Table != string(table) {
			r.change.Table = string(table)
		}
		if r.op != string(op) {
			r.op = string(op)
		}
		if len(context) == 0 {
			context = nil
		}
		r.of, r.origin, r.description, r.reason, r.isLate, r.standing = int(number-1), origin.Uint32, description.String, reason.String, isLate.Bool, values.copy(stands)
		r.change = segment.Entry{Table: r.change.Table, Key: values.copyKey(key), Data: values.copy(data), Old: values.copy(old), Context: values.copy(context)}
		if writtenAt.Valid {
			r.change.WrittenAt = writtenAt.Time.UnixMicro()
		}
		b.rows, total = append(b.rows, r), total+int(bytes)
	}
	return total, nil
}

// arena spares most values an allocation of their own. It grows with its use, since a cached segment keeps it.
type arena struct {
	free []byte
	size int
}

func (a *arena) room(length int) []byte {
	if length > len(a.free) {
		a.size = min(max(2*a.size, 256), 64<<10)
		a.free = make([]byte, max(a.size, length))
	}
	room := a.free[:0:length]
	a.free = a.free[length:]
	return room
}

func (a *arena) copy(value []byte) []byte {
	if value == nil {
		return nil
	}
	return append(a.room(len(value)), value...)
}

func (a *arena) copyKey(key []byte) []byte {
	if key == nil {
		return nil
	}
	return segment.AppendKey(a.room(len(key)), key)
}

// cut ends a batch that is full. It splits only a transaction that has a batch to itself.
func (b *batch) cut() {
	last := b.rows[len(b.rows)-1]
	first := slices.IndexFunc(b.rows, func(r row) bool { return r.of == last.of })
	switch b.done = last.of; {
	case last.id >= b.transactions[last.of].Last:
		b.done++
	case first > 0:
		b.rows = b.rows[:first]
	default:
		b.rows = b.rows[:safeCut(b.rows)]
		open := b.transactions[last.of]
		open.After, b.open = b.rows[len(b.rows)-1].id, &open
	}
}

// append adds the batch to the log. Continues says that its first transaction is the log's open one.
func (b *batch) append(ctx context.Context, log *store.Log, state *store.State, after place, continues bool) (isAppended bool, err error) {
	w := log.NewWriter(state, len(b.rows))
	shapes, err := b.newShaper(ctx, log, w)
	if err != nil {
		return false, err
	}
	if !continues || len(b.rows) == 0 || b.rows[0].of > 0 {
		w.Commit()
	}
	consumed := store.Consumed{Rows: len(b.rows), Partitions: countPartitions(b.rows, state.Catalog)}
	for rest := b.rows; len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].of == rest[0].of {
			count++
		}
		t := b.transactions[rest[0].of]
		consumed.Ranges = append(consumed.Ranges, [4]int64{t.Xact, t.Run, t.After, rest[count-1].id})
		for r := range inOrder(rest[:count]) {
			if err := write(w, shapes, r, state.Now); err != nil {
				return false, err
			}
		}
		if rest[0].of < b.done {
			w.Commit()
		}
		rest = rest[count:]
	}
	return w.Append(ctx, after, consumed)
}

var kinds = map[string]segment.Kind{"insert": segment.Insert, "update": segment.Update, "delete": segment.Delete}

func write(w *store.Writer, shapes *shaper, r *row, now func() int64) error {
	// A row of format 1 has no time.
	if r.change.WrittenAt == 0 {
		r.change.WrittenAt = now()
	}
	switch kind, isChange := kinds[r.op]; {
	case isChange:
		if err := shapes.see(r); err != nil {
			return err
		}
		r.change.Kind = kind
		w.Change(r.change)
	case r.op == "schema":
		return shapes.see(r)
	case r.op == "reset" && r.reason != "":
		w.Lose(r.change.Table, r.reason)
	case r.op == "reset" && r.origin == 0:
		w.Lose(r.change.Table, "it was reset")
	case r.op == "reset":
		w.Lose(r.change.Table, "TRUNCATE emptied it or a partition")
	}
	return nil
}

// countPartitions lets the audit check that a new partition has just the rows that were logged.
func countPartitions(rows []row, catalog *store.Catalog) (counts []store.Partition) {
	indexes := map[store.Partition]int{}
	var table *store.Table
	for i := range rows {
		r := &rows[i]
		if table == nil || table.Name != r.change.Table {
			table = catalog.Table(r.change.Table)
		}
		if table == nil || r.change.Key == nil || r.origin == table.Relation {
			continue
		}
		partition := store.Partition{Table: table.Name, Origin: r.origin}
		at, isKnown := indexes[partition]
		if !isKnown {
			at, indexes[partition], counts = len(counts), len(counts), append(counts, partition)
		}
		counts[at].LastID = max(counts[at].LastID, r.id)
		switch r.op {
		case "insert":
			counts[at].Added++
		case "delete":
			counts[at].Added--
		}
	}
	return counts
}
