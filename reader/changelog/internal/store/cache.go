package store

import (
	"container/list"
	"math"
	"slices"
	"sort"
	"sync"
	"time"
)

// cache has blocks of one epoch that do not overlap. It drops those that were used longest ago.
type cache struct {
	most int

	mu     sync.Mutex
	epoch  string
	byTime []*Block
	// byUse begins with the one that was used last.
	byUse list.List
	bytes int
}

func newCache(bytes int) *cache { return &cache{most: bytes} }

func (c *cache) restart(epoch string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(0, len(c.byTime))
	c.epoch = epoch
}

// search returns the index of the first block that ends after a time.
func (c *cache) search(at int64) int {
	return sort.Search(len(c.byTime), func(i int) bool { return c.byTime[i].Last.At > at })
}

// find returns the block with the first entry after a time. If it has none, until is where its next block begins.
func (c *cache) find(epoch string, at int64) (b *Block, until int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := c.search(at)
	if i == len(c.byTime) || epoch != c.epoch {
		return nil, math.MaxInt64
	}
	if b = c.byTime[i]; b.After.At > at {
		return nil, b.After.At
	}
	b.usedAt = time.Now()
	c.byUse.MoveToFront(b.element)
	return b, 0
}

// add takes a block, or nil, in place of any that it overlaps.
func (c *cache) add(epoch string, b *Block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b == nil || epoch != c.epoch {
		return
	}
	first := c.search(b.After.At)
	end := first
	for end < len(c.byTime) && c.byTime[end].After.At < b.Last.At {
		end++
	}
	c.remove(first, end)
	c.byTime, c.bytes = slices.Insert(c.byTime, first, b), c.bytes+b.bytes
	b.usedAt, b.element = time.Now(), c.byUse.PushFront(b)
	c.shrink()
}

func (c *cache) remove(first, end int) {
	for _, b := range c.byTime[first:end] {
		c.byUse.Remove(b.element)
		b.element, c.bytes = nil, c.bytes-b.bytes
	}
	c.byTime = slices.Delete(c.byTime, first, end)
}

func (c *cache) charge(b *Block, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.element != nil {
		b.bytes, c.bytes = b.bytes+bytes, c.bytes+bytes
		c.shrink()
	}
}

// shrink keeps the block that was used last, however large, so that it is not fetched for each of its entries.
func (c *cache) shrink() {
	c.dropWhile(func(*Block) bool { return c.bytes > c.most && c.byUse.Len() > 1 })
}

func (c *cache) dropWhile(isSpare func(*Block) bool) {
	for oldest := c.byUse.Back(); oldest != nil && isSpare(oldest.Value.(*Block)); oldest = c.byUse.Back() {
		i := c.search(oldest.Value.(*Block).After.At)
		c.remove(i, i+1)
	}
}

// Trim gives back the memory of the blocks that nobody has used for a while.
func (l *Log) Trim(unused time.Duration) {
	l.cache.mu.Lock()
	defer l.cache.mu.Unlock()
	l.cache.dropWhile(func(b *Block) bool { return time.Since(b.usedAt) > unused })
}

// CachedBytes is about the memory that the cache takes.
func (l *Log) CachedBytes() int {
	l.cache.mu.Lock()
	defer l.cache.mu.Unlock()
	return l.cache.bytes
}
