package iotasim

import (
	"context"
	"fmt"
	"slices"
)

var partitionedTables = []string{"transactions", "events"}

// EndEpoch closes the last partitions and opens the next, under an exclusive
// lock. It does nothing in an epoch without transactions.
func (w *Writer) EndEpoch(ctx context.Context) error {
	epoch := len(w.epochStarts) - 1
	if w.nextTx == w.epochStarts[epoch] {
		return nil
	}
	for _, table := range partitionedTables {
		_, err := w.pool.Exec(ctx, fmt.Sprintf(`
			ALTER TABLE %[1]s DETACH PARTITION %[1]s_partition_%[2]d;
			ALTER TABLE %[1]s ATTACH PARTITION %[1]s_partition_%[2]d FOR VALUES FROM (%[3]d) TO (%[4]d);
			CREATE TABLE %[1]s_partition_%[5]d PARTITION OF %[1]s FOR VALUES FROM (%[4]d) TO (MAXVALUE)`,
			table, epoch, w.epochStarts[epoch], w.nextTx, epoch+1))
		if err != nil {
			return err
		}
	}
	w.epochStarts = append(w.epochStarts, w.nextTx)
	return nil
}

// Prune removes the epochs below one from the given tables, or from all. Where
// the layout has watermarks, it raises each table's first.
func (w *Writer) Prune(ctx context.Context, belowEpoch int, tables ...string) error {
	if tables == nil {
		tables = slices.Concat(partitionedTables, w.layout.indexTables(), []string{"checkpoints"})
	}
	firstTx := w.epochStarts[belowEpoch]
	for _, table := range tables {
		var sql []byte
		if w.layout.watermark != "" {
			sql = fmt.Appendf(sql, "INSERT INTO watermarks VALUES ('%s', %d) ON CONFLICT (entity) DO UPDATE SET %s = %[2]d;", table, firstTx, w.layout.watermark)
		}
		switch {
		case table == "checkpoints":
			sql = fmt.Appendf(sql, "DELETE FROM checkpoints WHERE epoch < %d", belowEpoch)
		case slices.Contains(w.layout.indexTables(), table):
			sql = fmt.Appendf(sql, "DELETE FROM %s WHERE tx_sequence_number < %d", table, firstTx)
		default:
			for epoch := range belowEpoch {
				sql = fmt.Appendf(sql, "DROP TABLE IF EXISTS %s_partition_%d;", table, epoch)
			}
		}
		if _, err := w.pool.Exec(ctx, string(sql)); err != nil {
			return err
		}
	}
	return nil
}

// Epoch is the one that the next checkpoint will be in.
func (w *Writer) Epoch() int { return len(w.epochStarts) - 1 }
