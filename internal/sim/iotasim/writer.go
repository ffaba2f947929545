// Package iotasim writes a made-up chain the way the IOTA indexer does, and
// keeps it in memory as a model to check streams against.
package iotasim

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/sim/movesim"
)

// Writer is one indexer.
type Writer struct {
	// Head is the last checkpoint committed, or -1.
	Head int64
	// Chain has the transactions of the committed checkpoints, pruned or not.
	Chain []Transaction
	// Genesis goes into the digest of checkpoint 0, and Salt into every later digest.
	Genesis, Salt string

	pool   *pgxpool.Pool
	layout Layout
	random *rand.Rand
	nextTx int64
	// epochStarts has the first transaction of each epoch.
	epochStarts []int64
	previous    []byte
}

// New makes the tables.
func New(ctx context.Context, pool *pgxpool.Pool, layout Layout) (*Writer, error) {
	w := &Writer{Head: -1, pool: pool, layout: layout, random: rand.New(rand.NewPCG(1, 1)), epochStarts: []int64{0}}
	if _, err := pool.Exec(ctx, layout.schema()); err != nil {
		return nil, err
	}
	return w, w.Publish(ctx, append(movesim.Framework(), systemPackage, dexPackage)...)
}

// ListRemoved upgrades the indexer to one that lists the objects that are wrapped or deleted from now on.
func (w *Writer) ListRemoved(ctx context.Context) error {
	w.layout.ListsRemoved = true
	_, err := w.pool.Exec(ctx, removedSchema)
	return err
}

// Commit writes the next checkpoints as one batch.
func (w *Writer) Commit(ctx context.Context, checkpoints ...Checkpoint) error {
	return w.CommitSlowly(ctx, func() {}, checkpoints...)
}

// CommitSlowly writes the rows shuffled and in several transactions, and calls
// between after each. The checkpoints come last.
func (w *Writer) CommitSlowly(ctx context.Context, between func(), checkpoints ...Checkpoint) error {
	var (
		rows, last []*pgx.QueuedQuery
		written    []Transaction
	)
	for i, checkpoint := range checkpoints {
		number, firstTx, now := w.Head+1+int64(i), w.nextTx, time.Now().UTC().Truncate(time.Millisecond)
		digests := [][]byte{}
		for _, t := range checkpoint {
			t.Checkpoint, t.Seq, t.Time = number, w.nextTx, now
			if t.Digest == nil {
				t.Digest = digestOf(w.Salt, "transaction", t.Seq)
			}
			w.nextTx++
			rows, written, digests = append(rows, w.rowsOf(t)...), append(written, t), append(digests, t.Digest)
		}
		digest := digestOf(w.Salt, number)
		if number == 0 {
			digest = digestOf(w.Genesis)
			last = append(last, insert("chain_identifier VALUES ($1)", digest))
		}
		last = append(last, insert("checkpoints VALUES ($1, $2, $3, $4, $5, false, $6, $7, $8, $9)",
			number, digest, len(w.epochStarts)-1, w.nextTx, w.previous, digests, now.UnixMilli(), firstTx, w.nextTx-1))
		w.previous = digest
	}

	w.random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	for chunk := range slices.Chunk(rows, len(rows)/3+1) {
		if err := w.send(ctx, chunk); err != nil {
			return err
		}
		between()
	}
	w.Head, w.Chain = w.Head+int64(len(checkpoints)), append(w.Chain, written...)
	return w.send(ctx, last)
}

func digestOf(parts ...any) []byte {
	digest := sha256.Sum256(fmt.Appendln(nil, parts...))
	return digest[:]
}

func insert(into string, arguments ...any) *pgx.QueuedQuery {
	return &pgx.QueuedQuery{SQL: "INSERT INTO " + into + " ON CONFLICT DO NOTHING", Arguments: arguments}
}

// send runs one transaction. Inserts ignore conflicts, so it may be sent again.
func (w *Writer) send(ctx context.Context, statements []*pgx.QueuedQuery) error {
	return w.pool.SendBatch(ctx, &pgx.Batch{QueuedQueries: statements}).Close()
}

func (w *Writer) rowsOf(t Transaction) []*pgx.QueuedQuery {
	sender, millis, events := raw(t.Sender), t.Time.UnixMilli(), [][]byte{}
	rows := []*pgx.QueuedQuery{
		insert("tx_senders VALUES ($1, $2)", t.Seq, sender),
		insert("tx_kinds VALUES ($1, $2)", t.Seq, t.Kind),
		insert(w.layout.digests+" VALUES ($1, $2)", t.Digest, t.Seq),
	}
	for _, recipient := range t.Recipients {
		rows = append(rows, insert("tx_recipients VALUES ($1, $2, $3)", t.Seq, raw(recipient), sender))
	}
	for _, object := range t.Taken {
		rows = append(rows, insert("tx_input_objects VALUES ($1, $2, $3)", t.Seq, raw(object), sender))
	}
	for _, object := range t.Changed {
		rows = append(rows, insert("tx_changed_objects VALUES ($1, $2, $3)", t.Seq, raw(object), sender))
	}
	for _, object := range t.Removed {
		if w.layout.ListsRemoved {
			rows = append(rows, insert("tx_wrapped_or_deleted_objects VALUES ($1, $2, $3)", t.Seq, raw(object), sender))
		}
	}
	for _, call := range t.Calls {
		rows = append(rows,
			insert("tx_calls_pkg VALUES ($1, $2, $3)", t.Seq, raw(call.Package), sender),
			insert("tx_calls_mod VALUES ($1, $2, $3, $4)", t.Seq, raw(call.Package), call.Module, sender),
			insert("tx_calls_fun VALUES ($1, $2, $3, $4, $5)", t.Seq, raw(call.Package), call.Module, call.Function, sender))
	}
	for i, e := range t.Events {
		events = append(events, e.BCS)
		rows = append(rows, insert("events VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
			t.Seq, i, t.Digest, [][]byte{sender}, raw(e.Package), e.Module, e.Type, millis, e.BCS))
	}
	return append(rows, insert("transactions VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
		t.Seq, t.Digest, t.BCS, t.Effects, t.Checkpoint, millis, events, t.Kind, append([][]byte{}, t.BalanceChanges...)))
}

// Forget bounds the model's memory to the given number of transactions.
func (w *Writer) Forget(keep int) { w.Chain = w.Chain[max(0, len(w.Chain)-keep):] }

// Fill commits one checkpoint with many copies of a transaction, quickly. The model has only the first.
func (w *Writer) Fill(ctx context.Context, copies int64, t Transaction) error {
	if err := w.Commit(ctx, Checkpoint{t}); err != nil {
		return err
	}
	original := w.nextTx - 1
	w.nextTx = original + copies
	sql := fmt.Appendf(nil, "UPDATE checkpoints SET network_total_transactions = %d, max_tx_sequence_number = %[1]d - 1 WHERE sequence_number = %d;", w.nextTx, w.Head)
	for _, table := range slices.Concat(partitionedTables, w.layout.indexTables()) {
		sql = fmt.Appendf(sql, `INSERT INTO %s SELECT copy.* FROM %[1]s r, generate_series(%d + 1, %d) n,
			json_populate_record(r, json_build_object('tx_sequence_number', n)) copy WHERE r.tx_sequence_number = %[2]d;`, table, original, w.nextTx-1)
	}
	_, err := w.pool.Exec(ctx, string(sql))
	return err
}
