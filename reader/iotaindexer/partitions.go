package iotaindexer

import (
	"context"
	"math"
	"slices"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// The tables transactions and events have a partition for each epoch. A statement locks all that its plan cannot rule
// out, in a lock table that the indexer shares. So every statement on them has constant bounds that span only a few.
const partitionsPerRead = 3

// partitions has the first transaction of each, in order, as they were in one epoch. If they are out of date, a read only takes more locks.
type partitions struct {
	epoch  int64
	starts []int64
}

// Without a relation, pg_get_expr locks none.
const partitionsSQL = `
	SELECT ARRAY(SELECT DISTINCT start::bigint FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid,
	             substring(pg_get_expr(relpartbound, 0) FROM 'FROM \(''?([0-9]+)') start
	             WHERE inhparent = 'transactions'::regclass AND start IS NOT NULL ORDER BY 1)`

func (s *source) loadPartitions(ctx context.Context, db *pgtx.Tx, epoch int64) (*partitions, error) {
	loaded := &partitions{epoch: epoch}
	if err := db.QueryRow(ctx, partitionsSQL).Scan(&loaded.starts); err != nil {
		return nil, err
	}
	s.partitions.Store(loaded)
	return loaded, nil
}

// indexOf returns the place of a transaction's partition.
func (p *partitions) indexOf(tx int64) int {
	i, _ := slices.BinarySearch(p.starts, tx+1)
	return max(0, i-1)
}

// lastOf returns the last transaction that the partition at a place can hold.
func (p *partitions) lastOf(index int) int64 {
	if index+1 >= len(p.starts) {
		return math.MaxInt64
	}
	return p.starts[index+1] - 1
}

// around widens a range to whole partitions.
func (p *partitions) around(first, last int64) (from, through int64) {
	if i := p.indexOf(first); i > 0 {
		from = p.lastOf(i-1) + 1
	}
	return from, p.lastOf(p.indexOf(last))
}

// narrow ends a range with the last partition that one statement may search.
func (p *partitions) narrow(c choice) choice {
	start := p.indexOf(c.start())
	switch {
	case !c.isBack:
		return c.endAt(p.lastOf(start + partitionsPerRead - 1))
	case start >= partitionsPerRead:
		return c.endAt(p.lastOf(start-partitionsPerRead) + 1)
	}
	return c
}

// limit ends a choice before the first of its transactions that lies in one partition too many.
func (p *partitions) limit(c choice) choice {
	inOrder := slices.All(c.numbers)
	if c.isBack {
		inOrder = slices.Backward(c.numbers)
	}
	count, partition, previous := 0, -1, int64(0)
	for _, tx := range inOrder {
		if index := p.indexOf(tx); index != partition {
			count, partition = count+1, index
		}
		if count > partitionsPerRead {
			return c.endAt(previous)
		}
		previous = tx
	}
	return c
}

// firstTransaction goes from partition to partition until one has a row. It returns nil if none has.
func (p *partitions) firstTransaction(ctx context.Context, db *pgtx.Tx) (first *int64, err error) {
	for i := 0; err == nil && first == nil && i < max(1, len(p.starts)); i++ {
		err = db.QueryRow(ctx, `SELECT min(tx_sequence_number) FROM transactions WHERE tx_sequence_number <= $1`, p.lastOf(i)).Scan(&first)
	}
	return first, err
}
