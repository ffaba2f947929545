package iotaindexer

import "slices"

// choice is the transactions to load: all from first to through that can match. Without numbers, it is a range to search.
type choice struct {
	first, through int64
	// numbers rise. They are dense if every transaction is among them.
	numbers []int64
	dense   bool
	// isBack says that it is read from through down to first.
	isBack bool
}

// start is the transaction that is read first.
func (c choice) start() int64 {
	if c.isBack {
		return c.through
	}
	return c.first
}

func (c choice) width() int64 { return c.through - c.first + 1 }

// direction follows a column in ORDER BY.
func (c choice) direction() string {
	if c.isBack {
		return "DESC"
	}
	return "ASC"
}

// endAt leaves out what would be read after a transaction.
func (c choice) endAt(tx int64) choice {
	if c.isBack {
		c.first = max(c.first, tx)
	} else {
		c.through = min(c.through, tx)
	}
	from, _ := slices.BinarySearch(c.numbers, c.first)
	to, _ := slices.BinarySearch(c.numbers, c.through+1)
	c.numbers = c.numbers[from:to]
	return c
}

// cutTo keeps at most so many of the range's transactions.
func (c choice) cutTo(width int64) choice {
	if c.isBack {
		return c.endAt(c.through - width + 1)
	}
	return c.endAt(c.first + width - 1)
}
