package columns

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"

	"github.com/pgfeed/pgfeed/internal/filter"
)

// maxViews bounds what is kept of one row. A stream with further columns makes its own view each time.
const maxViews = 8

// Views has what streams have made of one row for each list of columns, so that they share it. It is safe for concurrent use.
type Views[T any] struct{ newest atomic.Pointer[view[T]] }

type view[T any] struct {
	id    filter.ColumnsID
	value T
	older *view[T]
}

// Of returns the view for some columns, which create makes if there is none.
func (v *Views[T]) Of(shown *filter.Columns, create func() T) T {
	newest, count := v.newest.Load(), 0
	for known := newest; known != nil; known, count = known.older, count+1 {
		if known.id == shown.ID() {
			return known.value
		}
	}
	made := &view[T]{shown.ID(), create(), newest}
	if count < maxViews {
		v.newest.CompareAndSwap(newest, made)
	}
	return made.value
}

// ViewsInUse estimates how many views a row may get, so that a tail can reckon with their memory.
type ViewsInUse struct{ hashes atomic.Uint32 }

var viewSeed = maphash.MakeSeed()

// Add takes a stream's columns, or nil.
func (u *ViewsInUse) Add(shown *filter.Columns) {
	if shown != nil {
		u.hashes.Or(1 << (maphash.String(viewSeed, shown.ID().Value()) % 32))
	}
}

// Count returns the estimate.
func (u *ViewsInUse) Count() int { return min(bits.OnesCount32(u.hashes.Load()), maxViews) }
