package store

import (
	"container/list"
	"sort"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/segment"
)

// Block is one or more segments in memory, with what readers have made of them. Its entries never change.
type Block struct {
	segment.Segment
	// Notices are the indexes of those entries.
	Notices []int32
	// Memos has a place for each entry, in which readers share their form of it.
	Memos []atomic.Value

	indexing sync.Mutex
	indexes  map[string]*filter.Positions

	// These belong to the cache. The element is nil unless the block is in it.
	bytes   int
	usedAt  time.Time
	element *list.Element
}

// newBlock returns nil for a segment without entries.
func newBlock(s segment.Segment) *Block {
	if len(s.Entries) == 0 {
		return nil
	}
	const overhead = 768
	b := &Block{Segment: s, Memos: make([]atomic.Value, len(s.Entries)), bytes: overhead + cap(s.Entries)*int(unsafe.Sizeof(segment.Entry{}))}
	for i := range s.Entries {
		if b.bytes += s.Entries[i].Size() + 16; s.Entries[i].Notice != nil {
			b.Notices = append(b.Notices, int32(i))
		}
	}
	return b
}

// Search returns the index of the first entry after a time.
func (b *Block) Search(at int64) int {
	return sort.Search(len(b.Entries), func(i int) bool { return b.Entries[i].At > at })
}

// Before returns the position before an entry, or after the last for their number.
func (b *Block) Before(i int) segment.Position {
	if i == len(b.Entries) {
		return b.Last
	}
	at := b.After
	if i > 0 {
		last := &b.Entries[i-1]
		at = segment.Position{Seq: last.Seq, At: last.At, Generation: last.Generation}
	}
	if at.OpenTx = 0; b.Entries[i].Tx <= at.Seq {
		at.OpenTx = b.Entries[i].Tx
	}
	return at
}

// Index returns the positions of a block's changes by their keys, which are made once for all who use that name.
// It returns nil where looking at each change is about as cheap, and for a block that has too many indexes.
func (l *Log) Index(b *Block, name string, appendKeys func(keys []string, change *segment.Entry) []string) *filter.Positions {
	const fewEntries, maxIndexes = 8, 16
	if len(b.Entries) <= fewEntries {
		return nil
	}
	b.indexing.Lock()
	defer b.indexing.Unlock()
	if b.indexes[name] != nil || len(b.indexes) == maxIndexes {
		return b.indexes[name]
	}
	var keys []string
	index := filter.NewPositions(len(b.Entries))
	for i := range b.Entries {
		if change := &b.Entries[i]; change.Notice == nil {
			keys = appendKeys(keys[:0], change)
			index.Add(keys, int32(i))
		}
	}
	if b.indexes == nil {
		b.indexes = map[string]*filter.Positions{}
	}
	b.indexes[name] = &index
	l.Charge(b, index.Bytes())
	return &index
}

// Charge counts memory that a reader has added to a block.
func (l *Log) Charge(b *Block, bytes int) { l.cache.charge(b, bytes) }
