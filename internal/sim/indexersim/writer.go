// Package indexersim writes a chain's logs as Ponder, Shovel, Subsquid, Envio and rindexer commit them, and keeps a model of what it has written.
package indexersim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/sim/ledger"
)

var (
	// Tables have the same columns.
	Tables = []string{"transfers", "approvals"}
	// Accounts are the parties of random rows.
	Accounts = []string{"alice", "bob", "carol", "dave"}
)

// Row is one log. The writer fills in all but its first four fields.
type Row struct {
	Table, Sender, Recipient string
	Amount                   uint64

	ID         string
	Block, Seq int64
}

// Block is the rows of one block, in order.
type Block []Row

// RandomBlock returns up to most rows.
func RandomBlock(random *rand.Rand, most int) Block {
	block := make(Block, random.IntN(most+1))
	for i := range block {
		parties := random.Perm(len(Accounts))
		block[i] = Row{Table: Tables[random.IntN(4)/3], Sender: Accounts[parties[0]], Recipient: Accounts[parties[1]], Amount: random.Uint64()}
	}
	return block
}

// Writer is one indexer.
type Writer struct {
	Style Style
	// Final never goes back here, although Shovel's status does with its head.
	Head, Final int64
	// Chain has the rows of the canonical chain.
	Chain []Row
	// Between, unless it is nil, is called between two transactions of one step.
	Between func()

	pool *pgxpool.Pool
}

// New makes the tables. The first block is 1000.
func New(ctx context.Context, pool *pgxpool.Pool, style Style) (*Writer, error) {
	_, err := pool.Exec(ctx, style.schemaSQL())
	return &Writer{Style: style, Head: firstBlock - 1, pool: pool}, err
}

// Commit adds blocks.
func (w *Writer) Commit(ctx context.Context, blocks ...Block) error { return w.write(ctx, 0, blocks) }

// Fork replaces the blocks from one on, which is not final, with some others.
func (w *Writer) Fork(ctx context.Context, at int64, blocks ...Block) error {
	if at <= w.Final {
		return fmt.Errorf("block %d is final", at)
	}
	w.Head, w.Chain = at-1, slices.DeleteFunc(w.Chain, func(r Row) bool { return r.Block >= at })
	return w.write(ctx, at, blocks)
}

func (w *Writer) write(ctx context.Context, forkAt int64, blocks []Block) error {
	before := len(w.Chain)
	for _, block := range blocks {
		w.Head++
		for i, row := range block {
			// As on a real chain, the same log in the same place has the same id on every branch.
			row.Block, row.Seq, row.ID = w.Head, int64(i), fmt.Sprintf("%d-%d-%x", w.Head, i, row.Amount)
			w.Chain = append(w.Chain, row)
		}
	}
	w.Final = max(w.Final, w.Head-Depth)
	for i, sql := range w.transactions(forkAt, w.Chain[before:]) {
		if i > 0 && w.Between != nil {
			w.Between()
		}
		if _, err := w.pool.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// insertSQL writes the rows of one table, or of all for "". It goes backwards, so that no test passes by the order in the heap.
func insertSQL(rows []Row, table string) string {
	var sql strings.Builder
	for _, r := range slices.Backward(rows) {
		if table == "" || table == r.Table {
			fmt.Fprintf(&sql, "INSERT INTO %s VALUES ('%s', %d, %d, %d, '%s', '%s', %d);", r.Table, r.ID, r.Block, r.Seq/2, r.Seq, r.Sender, r.Recipient, r.Amount)
		}
	}
	return sql.String()
}

// Prune deletes the rows before a block.
func (w *Writer) Prune(ctx context.Context, before int64) error {
	_, err := w.pool.Exec(ctx, fmt.Sprintf("UPDATE pruning SET oldest = greatest(oldest, %[3]d); DELETE FROM %[1]s WHERE block_number < %[3]d; DELETE FROM %[2]s WHERE block_number < %[3]d", Tables[0], Tables[1], before))
	return err
}

// Select returns what a client should hold that wants some of the rows, or all for nil.
func (w *Writer) Select(wants func(Row) bool) (entries []ledger.Entry) {
	for _, r := range w.Chain {
		if wants == nil || wants(r) {
			entries = append(entries, ledger.Entry{Block: r.Block, Seq: r.Seq, ID: "public." + r.Table + " " + r.ID})
		}
	}
	return entries
}
