package indexer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// measurer measures blocks within one snapshot.
type measurer struct {
	db      *pgtx.Tx
	catalog *catalog
}

// maxUnfinalBlocks bounds the window. It counts blocks with rows.
const maxUnfinalBlocks = 100_000

// measure returns the blocks with rows in a range, with their digests if asked. Each result is small.
func (s measurer) measure(ctx context.Context, after, through int64, withDigests bool) (blocks []block, err error) {
	const pageBlocks = 1000
	hashedAfter := int64(beyondAll)
	if withDigests {
		hashedAfter = -1
	}
	for after < through {
		if through-after > pageBlocks {
			var next *int64
			if err := s.db.QueryRow(ctx, s.catalog.nextSQL, after).Scan(&next); err != nil || next == nil {
				return blocks, err
			}
			after = *next - 1
		}
		var numbers []int64
		end := min(through, after+pageBlocks)
		if err := s.db.QueryRow(ctx, s.catalog.measureSQL, after, end, hashedAfter).Scan(&numbers); err != nil {
			return nil, err
		}
		blocks, after = append(blocks, blocksOf(numbers)...), max(after, end)
		if len(blocks) > maxUnfinalBlocks+anchorBlocks {
			return nil, pgread.Blocked("over %d blocks with rows are not final; check the final in the indexer's status", maxUnfinalBlocks)
		}
	}
	return blocks, nil
}

// remake compares every block that can matter with an old window, and takes digests only from the first that was written anew.
func (s measurer) remake(ctx context.Context, old *window, now indexerStatus) (*window, error) {
	if old == nil || !now.isComparable(old.indexerStatus) || !old.reaches(now) || now.final < old.census.after || now.oldest < old.oldest || now.oldest-1 > old.final {
		return s.remakeWhole(ctx, old, now)
	}
	final := min(old.final, now.final)
	after, through := max(old.anchorAfter(final), now.oldest-1), min(old.head, now.head)
	stamps, err := s.measure(ctx, after, through, false)
	if err != nil {
		return nil, err
	}
	kept := firstDifference(old.between(after, through), stamps, through, sameStamp) - 1
	if kept < old.final {
		return s.remakeWhole(ctx, old, now)
	}
	added, err := s.measure(ctx, kept, now.head, true)
	w := &window{indexerStatus: now, from: old.from, blocks: slices.Concat(old.between(old.from, kept), added), checkedAt: time.Now(), isChecked: true, census: old.census}
	w.succeed(old, kept)
	return w, err
}

// reaches reports whether a later status's final block is near the window's blocks.
func (w *window) reaches(now indexerStatus) bool {
	return now.final <= w.head+lookBlocks && max(-1, now.final-anchorBlocks) >= w.from
}

// remakeWhole trusts nothing of an old window, which may be nil. It goes back as far as that one did, to show where they differ.
func (s measurer) remakeWhole(ctx context.Context, old *window, now indexerStatus) (w *window, err error) {
	var last *int64
	if err := s.db.QueryRow(ctx, s.catalog.previousSQL, now.final).Scan(&last); err != nil {
		return nil, err
	}
	w = &window{indexerStatus: now, from: max(-1, min(*cmp.Or(last, &now.final)-1, now.final-anchorBlocks)), checkedAt: time.Now(), isChecked: true}
	if old != nil && now.final <= old.head+lookBlocks {
		w.from = min(w.from, old.comparableAfter())
	}
	if w.blocks, err = s.measure(ctx, w.from, now.head, true); err != nil {
		return nil, err
	}
	w.succeed(old, w.from)
	return w, s.takeCensus(ctx, w, old)
}

// comparableAfter bounds the final rows that are measured again for a comparison.
func (w *window) comparableAfter() int64 {
	const mostRows = 100_000
	var rows int64
	for _, b := range slices.Backward(w.between(w.from, w.final)) {
		if rows += b.rows; rows > mostRows {
			return b.number
		}
	}
	return w.from
}
