package indexer

import (
	"cmp"
	"slices"
	"time"
)

// block is what is remembered of one that has rows.
type block struct {
	number, rows int64
	// stamp changes whenever one of its rows is written anew, and costs little to take. Digest is of their values.
	stamp, digest uint64
	// sum is that of the digests up to this block's, so that any range's is a difference.
	sum uint64
	// total is the same for their rows.
	total int64
}

// blocksOf takes the result of blocksSQL.
func blocksOf(numbers []int64) (blocks []block) {
	for four := range slices.Chunk(numbers, 4) {
		// The mixing makes the same rows in another block, or twice over, another digest.
		digest := (uint64(four[3]) + uint64(four[1])*0x9e3779b97f4a7c15) ^ uint64(four[0])*0xc2b2ae3d27d4eb4f
		digest = (digest ^ digest>>31) * 0xbf58476d1ce4e5b9
		blocks = append(blocks, block{number: four[0], rows: four[1], stamp: uint64(four[2]), digest: digest ^ digest>>29})
	}
	return blocks
}

// sumUp returns the digest of some blocks' rows, and a tally that depends only on how many each has.
func sumUp(blocks []block) (digest uint64, tally uint32) {
	for _, b := range blocks {
		digest, tally = digest+b.digest, (tally^uint32(b.number))*0x01000193+uint32(b.rows)
	}
	return digest, tally
}

// window has the digests of the latest blocks as one snapshot saw them, so that
// a cursor is checked in memory. Streams share it, and it never changes.
type window struct {
	indexerStatus
	// blocks are all that have rows after from, up to the head.
	from   int64
	blocks []block
	// checkedAt is when every block that can matter was last compared with the database, and isChecked says that that was in this snapshot.
	checkedAt time.Time
	isChecked bool

	census census

	// orphans are the windows that the latest forks have replaced.
	orphans []*window
	// former, unless it is nil, is the last before final blocks changed or were taken back, at the database's time replacedAt.
	former     *window
	replacedAt int64
}

const (
	// A cursor's anchor covers at least this many final blocks.
	anchorBlocks = 16
	// keptBlocks final blocks with rows are remembered, so that a client that comes back soon costs no query.
	keptBlocks = 1024
	keptForks  = 8
)

// countThrough returns how many of the blocks lie at or below a number.
func (w *window) countThrough(number int64) int {
	i, found := slices.BinarySearchFunc(w.blocks, number, func(b block, number int64) int { return cmp.Compare(b.number, number) })
	if found {
		i++
	}
	return i
}

func (w *window) between(after, through int64) []block {
	first := w.countThrough(after)
	return w.blocks[first:max(first, w.countThrough(through))]
}

// digest returns that of the rows in a range of blocks, if the window has them all.
func (w *window) digest(after, through int64) (digest uint64, isKnown bool) {
	if through <= after {
		return 0, true
	}
	if blocks := w.between(after, through); len(blocks) > 0 {
		digest = blocks[len(blocks)-1].sum - blocks[0].sum + blocks[0].digest
	}
	return digest, after >= w.from && through <= w.head
}

// blocksOfRows returns the first blocks of a range that have up to some number of rows, and the last block that they cover.
// It returns none unless the range lies after the anchor, since only there does the window follow every commit.
func (w *window) blocksOfRows(after, last int64, most int) (numbers []int64, through int64) {
	if after < w.anchorAfter(w.final) {
		return nil, last
	}
	var rows int64
	for _, b := range w.between(after, last) {
		if rows += b.rows; rows > int64(most) && numbers != nil {
			return numbers, numbers[len(numbers)-1]
		}
		numbers = append(numbers, b.number)
	}
	return numbers, last
}

// lastWithRows returns the last block with rows up to a number, or else that number.
func (w *window) lastWithRows(through int64) int64 {
	if count := w.countThrough(through); count > 0 {
		return w.blocks[count-1].number
	}
	return through
}

// anchorAfter returns the block after which the anchor for a final block begins. It reaches back to one with rows, however quiet the tables are.
func (w *window) anchorAfter(final int64) int64 {
	return max(w.from, w.oldest-1, min(w.lastWithRows(final)-1, final-anchorBlocks))
}

// firstDifference returns the first block of a range at which two lists differ, or the one after the range.
func firstDifference(a, b []block, through int64, isSame func(a, b block) bool) int64 {
	for i := range max(len(a), len(b)) {
		switch {
		case i == len(a):
			return b[i].number
		case i == len(b):
			return a[i].number
		case a[i].number != b[i].number || !isSame(a[i], b[i]):
			return min(a[i].number, b[i].number)
		}
	}
	return through + 1
}

func sameStamp(a, b block) bool { return a.stamp == b.stamp && a.rows == b.rows }

func sameDigest(a, b block) bool { return a.digest == b.digest }

func sameCount(a, b block) bool { return a.rows == b.rows }

// sameness says how two windows' blocks are compared. Other columns alter every digest, although no row has been replaced.
func sameness(shape, other uint16) func(a, b block) bool {
	if shape != other {
		return sameCount
	}
	return sameDigest
}

// forkFrom returns the first block after some other at which this window's rows differ from an earlier one's, or the one after the lower head.
func (w *window) forkFrom(earlier *window, after int64, isSame func(a, b block) bool) int64 {
	after, through := max(after, w.from, earlier.from), min(w.head, earlier.head)
	return firstDifference(w.between(after, through), earlier.between(after, through), through, isSame)
}

// succeed completes a window whose status, from and blocks are set, as the one after an old one, which may be nil.
// The blocks through kept are those of the old one.
func (w *window) succeed(old *window, kept int64) {
	if surplus := w.countThrough(w.final) - keptBlocks; surplus > 0 {
		for _, b := range w.blocks[:surplus] {
			w.census.base += b.rows
		}
		w.from, w.blocks = w.blocks[surplus-1].number, w.blocks[surplus:]
	}
	var sums block
	for i := range w.blocks {
		sums.sum, sums.total = sums.sum+w.blocks[i].digest, sums.total+w.blocks[i].rows
		w.blocks[i].sum, w.blocks[i].total = sums.sum, sums.total
	}
	if old == nil {
		return
	}

	w.orphans, w.former, w.replacedAt = old.orphans, old.former, old.replacedAt
	after := max(kept, w.oldest-1)
	if w.forkFrom(old, after, sameDigest) > old.head {
		return
	}
	replaced := *old
	replaced.orphans, replaced.former = nil, nil
	w.orphans = append([]*window{&replaced}, w.orphans[:min(len(w.orphans), keptForks-1)]...)
	// An indexer may go back in many steps, and the window before the first knows the most.
	if w.forkFrom(old, after, sameness(w.shape, old.shape)) <= old.final && (w.former == nil || old.reported >= w.former.kept) {
		w.former, w.replacedAt = &replaced, w.seenAt
	}
}
