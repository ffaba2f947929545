package inbox

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// BatchRows and BatchBytes bound a batch. It has at most this many rows, and ends with the one that brings it to these bytes.
const (
	BatchRows  = 4000
	BatchBytes = 2 << 20
)

// Row is one of the inbox, or a change from the WAL in that form.
type Row struct {
	// Of is the index of its transaction in the batch.
	Of int
	// ID and Origin are 0 for a change from the WAL.
	ID     int64
	Origin uint32
	Op     string
	// Change has the table and the time for every op, and the rest for insert, update and delete.
	Change              segment.Entry
	Description, Reason string

	oldPlace, newPlace, standingPlace pgtype.TID
	isLate                            bool
	standing                          []byte
}

// batch is the rows that make one segment.
type batch struct {
	transactions []transaction
	rows         []Row
	// done counts the transactions that end in it. Open is the next, if it has rows in it too.
	done int
	open *transaction
}

// limits are the arguments of the action "read".
type limits struct {
	Most   int       `json:"most"`
	Budget int       `json:"budget"`
	Awaits store.IDs `json:"awaits,omitempty"`
}

func (l limits) String() string {
	text, _ := json.Marshal(l) // Numbers always marshal.
	return string(text)
}

// readSQL takes SQL for the limits and for the ranges.
func readSQL(encoding segment.Encoding, limits, ranges string) string {
	return fmt.Sprintf(`
		SELECT range, id, bytes, table_name, origin, op, %s, %s, %s, %s, written_at, description, reason, old_place, new_place, is_late, %s, standing_place
		FROM pgfeed.sequence_changes('read', %s::text::jsonb, %s) AS (
			range integer, id bigint, bytes integer, table_name text, origin oid, op text, key json, data json, old json, context text, written_at timestamptz,
			description text, reason text, old_place tid, new_place tid, is_late boolean, standing json, standing_place tid)`,
		encoding.Key("key"), encoding.Value("data"), encoding.Value("old"), encoding.Value("context"), encoding.Value("standing"), limits, ranges)
}

// queryFound reads the rows of the transactions that a search has just found, as far as they are a small result. That spares a lone commit a round trip.
func (b *batch) queryFound(encoding segment.Encoding) pgtx.Query {
	const most, budget = 64, pgtx.SmallResultBytes / 4
	return pgtx.Query{
		// Only the last row can be larger than the budget.
		SQL: readSQL(encoding, "'"+limits{Most: most, Budget: budget}.String()+"'", "nullif(current_setting('pgfeed.found', true), '')::bigint[]") + " WHERE bytes <= " + strconv.Itoa(budget),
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
		if r.ID == found[r.Of].Last {
			whole++
		}
		r.Of = slices.Index(ordered, found[r.Of])
	}
	slices.SortStableFunc(b.rows, func(a, b Row) int { return a.Of - b.Of })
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
	bytes, err := b.fetch(ctx, log, state, limits{Most: BatchRows, Budget: BatchBytes}, ranges)
	if err == nil && (len(b.rows) == BatchRows || bytes >= BatchBytes) {
		b.cut()
	}
	return b, err
}

// Read returns the rows in some ranges, once some transactions are visible. The caller has bounded their size.
func Read(ctx context.Context, log *store.Log, state *store.State, ranges store.Ranges, awaits store.IDs) ([]Row, error) {
	var b batch
	_, err := b.fetch(ctx, log, state, limits{Most: math.MaxInt32, Budget: math.MaxInt32, Awaits: awaits}, ranges)
	return b.rows, err
}

func (b *batch) fetch(ctx context.Context, log *store.Log, state *store.State, within limits, ranges store.Ranges) (bytes int, err error) {
	err = store.Calls.Fetch(ctx, log.Pool, pgtx.Query{
		SQL: readSQL(state.Encoding, "$1", "$2"), Arguments: []any{within.String(), ranges.Array()},
		Read: func(rows pgx.Rows) (err error) {
			bytes, err = b.scan(rows)
			return err
		},
	})
	return bytes, err
}

func (b *batch) scan(rows pgx.Rows) (total int, err error) {
	var (
		r                                          Row
		number, bytes                              int32
		table, op, key, data, old, context, stands pgtype.DriverBytes
		origin                                     pgtype.Uint32
		writtenAt                                  pgtype.Timestamptz
		description, reason                        pgtype.Text
		isLate                                     pgtype.Bool
		values                                     segment.Arena
	)
	targets := []any{
		&number, &r.ID, &bytes, &table, &origin, &op, &key, &data, &old, &context, &writtenAt, &description, &reason,
		&r.oldPlace, &r.newPlace, &isLate, &stands, &r.standingPlace,
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return 0, err
		}
		// Most rows have the table and the op of the one before.
		if r.Change.Table != string(table) {
			r.Change.Table = string(table)
		}
		if r.Op != string(op) {
			r.Op = string(op)
		}
		if len(context) == 0 {
			context = nil
		}
		r.Of, r.Origin, r.Description, r.Reason, r.isLate, r.standing = int(number-1), origin.Uint32, description.String, reason.String, isLate.Bool, values.Copy(stands)
		r.Change = segment.Entry{Table: r.Change.Table, Key: values.CopyKey(key), Data: values.Copy(data), Old: values.Copy(old), Context: values.Copy(context)}
		if writtenAt.Valid {
			r.Change.WrittenAt = writtenAt.Time.UnixMicro()
		}
		b.rows, total = append(b.rows, r), total+int(bytes)
	}
	return total, nil
}

// cut ends a batch that is full. It splits only a transaction that has a batch to itself.
func (b *batch) cut() {
	last := b.rows[len(b.rows)-1]
	first := slices.IndexFunc(b.rows, func(r Row) bool { return r.Of == last.Of })
	switch b.done = last.Of; {
	case last.ID >= b.transactions[last.Of].Last:
		b.done++
	case first > 0:
		b.rows = b.rows[:first]
	default:
		b.rows = b.rows[:SafeCut(b.rows)]
		open := b.transactions[last.Of]
		open.After, b.open = b.rows[len(b.rows)-1].ID, &open
	}
}

// append adds the batch to the log. Continues says that its first transaction is the log's open one.
func (b *batch) append(ctx context.Context, log *store.Log, state *store.State, after place, continues bool) (isAppended bool, err error) {
	w := log.NewWriter(state, len(b.rows))
	if !continues || len(b.rows) == 0 || b.rows[0].Of > 0 {
		w.Commit()
	}
	if err := Write(ctx, log, w, b.rows, b.done); err != nil {
		return false, err
	}
	consumed := store.Consumed{Rows: len(b.rows), Partitions: CountPartitions(b.rows, state.Catalog)}
	for rows := range byTransaction(b.rows) {
		t := b.transactions[rows[0].Of]
		consumed.Ranges = append(consumed.Ranges, [4]int64{t.Xact, t.Run, t.After, rows[len(rows)-1].ID})
	}
	return w.Append(ctx, after, consumed)
}
