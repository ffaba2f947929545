package changelog

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"hash/fnv"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pgfeed/pgfeed/internal/lib/varint"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

const cursorSource = 't'

// mark names an entry of the log. The time tells a change from the notices after it, and
// also from a change that got the same number after a backup was restored.
type mark struct {
	seq, micros int64
	// generation is a hash of the generation's name.
	generation uint64
}

// position is what a cursor says: a point in the log, and maybe within a snapshot.
type position struct {
	mark
	// openTx is a transaction that has begun and not ended here, or 0.
	openTx int64
	// isCopy says that the stream began with a snapshot, and must be told of DDL that changes rows.
	isCopy   bool
	snapshot *snapshotPosition
	// noticedAt is 0, but in a cursor of format 2 that has passed a change of schema at that time.
	noticedAt int64
}

func positionOf(at segment.Position) position {
	// A transaction that has only had notices needs no commit yet.
	if at.OpenTx > at.Seq {
		at.OpenTx = 0
	}
	return position{mark: mark{at.Seq, at.At, hashGeneration(at.Generation)}, openTx: at.OpenTx}
}

// snapshotPosition is after one row, or before a table's first while key is empty.
type snapshotPosition struct {
	rows int64
	// key is in the database's encoding, unless it is sealed.
	table, key string
}

func hashGeneration(generation string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(generation))
	return hash.Sum64()
}

// A cursor's detail is the mark's time. Then may come extended with noticedAt and openTx, and copied.
// In a snapshot the table, a zero and the key follow. A long key is extended and the key deflated.
const extended, copied = "\x01", "\x03"

func (p position) cursor(head int64) reader.Cursor {
	detail := varint.Append(make([]byte, 0, 32), p.micros)
	if p.noticedAt != 0 || p.openTx != 0 {
		detail = varint.Append(append(detail, extended...), p.noticedAt, p.openTx)
	}
	if p.isCopy && p.snapshot == nil {
		detail = append(detail, copied...)
	}
	cursor := reader.Cursor{Place: reader.EndOf(p.seq), Source: cursorSource, Branch: p.generation, Final: max(head, p.seq), Detail: string(detail)}
	if p.snapshot != nil {
		// A snapshot is a branch of its own, so that the hub's buffer never continues it.
		cursor.Seq, cursor.Branch = p.snapshot.rows, ^p.generation
		cursor.Detail += p.snapshot.table + "\x00" + packKey(p.snapshot.key)
	}
	return cursor
}

// plainCursor takes all but the mark out of a cursor in the log, without decoding it.
func plainCursor(cursor reader.Cursor) reader.Cursor {
	const goesOn = 0x80
	length := 1
	for cursor.Detail[length-1] >= goesOn {
		length++
	}
	cursor.Detail = cursor.Detail[:length]
	return cursor
}

var latestTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()

func decodePosition(cursor reader.Cursor) (position, error) {
	p := position{mark: mark{seq: cursor.Block, generation: cursor.Branch}}
	rest, ok := varint.Scan([]byte(cursor.Detail), &p.micros)
	if more, isExtended := bytes.CutPrefix(rest, []byte(extended)); isExtended {
		rest, ok = varint.Scan(more, &p.noticedAt, &p.openTx)
	}
	if cursor.WholeBlock() == cursor.Block {
		p.isCopy = string(rest) == copied
		ok = ok && (len(rest) == 0 || p.isCopy)
	} else {
		table, key, cut := strings.Cut(string(rest), "\x00")
		key = unpackKey(key)
		p.generation, p.isCopy, p.snapshot = ^cursor.Branch, true, &snapshotPosition{rows: cursor.Seq, table: table, key: key}
		const mostRows = 1 << 53
		ok = ok && cut && utf8.ValidString(table) && cursor.Seq < mostRows && (key == "" || isSealed(key) || json.Valid([]byte(key)))
	}
	if !ok || cursor.Floor != 0 || min(p.micros, p.noticedAt, p.openTx) < 0 || max(p.micros, p.noticedAt) > latestTime || p.openTx > max(p.seq, 0) {
		return position{}, pgread.ErrDamagedCursor
	}
	return p, nil
}

// packKey relies on Postgres, whose index takes a long key only if it compresses to under 3 KB.
func packKey(key string) string {
	const longKey = 4096
	if len(key) < longKey || isSealed(key) {
		return key
	}
	packed := bytes.NewBufferString(extended)
	// With a valid level and a buffer, none of these can fail.
	deflater, _ := flate.NewWriter(packed, flate.DefaultCompression)
	_, _ = io.WriteString(deflater, key)
	_ = deflater.Close()
	return packed.String()
}

// unpackKey returns text that is not JSON for a key that is damaged.
func unpackKey(packed string) string {
	const longestKey = 4 << 20
	deflated, isPacked := strings.CutPrefix(packed, extended)
	if !isPacked {
		return packed
	}
	key, err := io.ReadAll(io.LimitReader(flate.NewReader(strings.NewReader(deflated)), longestKey))
	if err != nil {
		return extended
	}
	return string(key)
}
