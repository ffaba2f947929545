package pgread

import (
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// RowSizer turns a budget in bytes into a LIMIT, from the rows seen last. The
// budget itself is kept in SQL; the LIMIT spares Postgres looking at rows that
// would not fit.
type RowSizer struct {
	rowBytes int
	// wasLarge says that the last read was not a small result.
	wasLarge bool
	// backRows is the limit of the last read backwards.
	backRows int
}

// Rows may seem to shrink by this factor from one read to the next, so that a
// few narrow ones among the wide do not cause a read of a thousand.
const sizerStep = 8

// Limit returns how many rows to ask for: at least one, and at most maxRows.
func (s *RowSizer) Limit(maxBytes, maxRows int) int {
	const assumedRowBytes = 2048
	if s.rowBytes == 0 {
		s.rowBytes = assumedRowBytes
	}
	return min(maxBytes/s.rowBytes+1, maxRows)
}

// LimitBack is [RowSizer.Limit] for a page backwards that still wants some events.
// A page that needs another read has a filter that passes few, so each read looks at more.
func (s *RowSizer) LimitBack(wanted, maxBytes, maxRows int) int {
	s.backRows = min(max(wanted, 4*s.backRows), s.Limit(maxBytes, maxRows))
	return s.backRows
}

// Observe takes note of a read.
func (s *RowSizer) Observe(rows, bytes int) {
	if rows > 0 {
		s.rowBytes, s.wasLarge = max(1, bytes/rows, s.rowBytes/sizerStep), bytes > pgtx.SmallResultBytes*3/4
	}
}

// Failed follows a read that may have run out of time over wide rows.
func (s *RowSizer) Failed(err error) {
	const widestRow = 1 << 24
	if pgcode.Is(err, pgcode.Cancelled) || errors.Is(err, context.DeadlineExceeded) {
		s.rowBytes = min(s.rowBytes, widestRow) * sizerStep
	}
}

// ExpectsSmall reports whether the next read is worth trying as a small result.
func (s *RowSizer) ExpectsSmall() bool { return !s.wasLarge }

// Span is how far one filtered read looks. It widens over sparse history and
// narrows over dense, so that no query is long and few are wasted.
type Span struct {
	width, most int64
}

// NewSpan returns a narrow span that may grow to most.
func NewSpan(most int64) Span {
	const first = 256
	return Span{width: min(first, most), most: most}
}

// Width is the present span.
func (s *Span) Width() int64 { return s.width }

// Filled follows a read that reached its limit after covering this much.
func (s *Span) Filled(covered int64) { s.resize(min(s.width, 2*covered)) }

// Exhausted follows a read that covered the span and had room left.
func (s *Span) Exhausted(took time.Duration) {
	const comfortable = 250 * time.Millisecond
	switch {
	case took < comfortable/4:
		s.resize(s.width * 4)
	case took > comfortable:
		s.resize(s.width / 2)
	}
}

// Failed follows a read that may have been too long.
func (s *Span) Failed() { s.resize(s.width / 8) }

func (s *Span) resize(width int64) { s.width = max(1, min(width, s.most)) }
