package indexer

import (
	"encoding/binary"

	"github.com/pgfeed/pgfeed/internal/lib/varint"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

const cursorSource = 'x'

// position is a cursor spelled out.
type position struct {
	reader.Place
	edition
	final int64
	// anchor is the digest of the blocks after anchorAfter, up to the final one. It tells this history from any other.
	anchorAfter int64
	anchor      uint64
	// shape tells one set of columns from another. Across a change of those, only the anchor's tally of rows can be compared.
	shape uint16
	tally uint32
	// unfinal is the digest of the blocks after the final one, up to and with the whole of the position's own.
	unfinal uint64
	// mark is a digest of the last row's order, for a place within a block that lies before the anchor. It is 0 elsewhere.
	mark int64
	// madeAt is the database's time in Unix milliseconds.
	madeAt int64
	// counted is the number of rows after countedAfter, up to the final block.
	countedAfter, counted int64
	// isFormat2 says that it comes from a release that sorted digits as text, and counted nothing.
	isFormat2 bool
}

// positionAt takes a place up to the window's head, and a final block that is at least the window's.
func (s *source) positionAt(w *window, place reader.Place, final int64) position {
	p := position{Place: place, edition: s.edition, final: final, anchorAfter: w.anchorAfter(final), shape: w.shape, madeAt: w.seenAt}
	p.anchor, p.tally = sumUp(w.between(p.anchorAfter, final))
	p.unfinal, _ = w.digest(final, place.Block)
	p.countedAfter, p.counted = w.census.after, w.counted(final)
	return p
}

// The branch is the same on every fork, since a digest depends on where it begins. [stream.present] tells forks apart for the hub.
func (p position) cursor() reader.Cursor {
	detail := varint.Append(make([]byte, 0, 64), p.mark)
	detail = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(detail, p.anchor), p.unfinal)
	detail = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(detail, p.tally), p.shape)
	// The anchor's length is inverted, which tells this format from the one before.
	detail = varint.Append(detail, ^(p.final - p.anchorAfter), p.madeAt, p.final-p.countedAfter, p.counted, int64(p.integrations))
	return reader.Cursor{Place: p.Place, Source: cursorSource, Branch: p.generation, Final: p.final, Detail: string(detail)}
}

// withMark takes a cursor without one, whose first byte stands for that.
func withMark(cursor reader.Cursor, mark int64) reader.Cursor {
	if mark != 0 {
		cursor.Detail = string(varint.Append(make([]byte, 0, 8), mark)) + cursor.Detail[1:]
	}
	return cursor
}

func decodePosition(cursor reader.Cursor) (position, error) {
	const digestsLength = 22
	p := position{Place: cursor.Place, edition: edition{generation: cursor.Branch}, final: cursor.Final}
	detail, ok := varint.Scan([]byte(cursor.Detail), &p.mark)
	if !ok || len(detail) < digestsLength {
		return position{}, pgread.ErrDamagedCursor
	}
	p.anchor, p.unfinal = binary.BigEndian.Uint64(detail), binary.BigEndian.Uint64(detail[8:])
	p.tally, p.shape = binary.BigEndian.Uint32(detail[16:]), binary.BigEndian.Uint16(detail[20:])
	var anchorLength, countedLength, integrations int64
	rest, ok := varint.Scan(detail[digestsLength:], &anchorLength, &p.madeAt)
	if p.isFormat2 = anchorLength >= 0; !p.isFormat2 {
		anchorLength = ^anchorLength
		rest, ok = varint.Scan(rest, &countedLength, &p.counted, &integrations)
		ok = ok && len(rest) == 0
	}
	p.anchorAfter, p.countedAfter, p.integrations = p.final-anchorLength, p.final-countedLength, uint32(integrations)
	if !ok || countedLength < 0 || min(p.anchorAfter, p.countedAfter) < -1 {
		return position{}, pgread.ErrDamagedCursor
	}
	return p, nil
}

// holdsIn reports whether a window alone shows that the client has had the rows that are there.
func (p position) holdsIn(w *window) bool {
	unfinal, isKnown := w.digest(p.final, p.Block)
	return isKnown && unfinal == p.unfinal
}
