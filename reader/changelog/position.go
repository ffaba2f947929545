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
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

const cursorSource = 't'

// mark names a change, or a loss that follows it. The time tells these apart, and
// also a change that got the same number after a backup was restored.
type mark struct {
	seq, micros int64
}

// position is a point in the log, and maybe within a snapshot.
type position struct {
	mark
	// generation is a hash of the generation's name.
	generation uint64
	// noticedAt is the time of the last change of schema that has been passed, or 0.
	noticedAt int64
	// openTx is a transaction that has begun and not ended here, or 0.
	openTx   int64
	snapshot *snapshotPosition
}

// through is the time up to which notices have been passed.
func (p position) through() int64 { return max(p.micros, p.noticedAt) }

// withNotices keeps noticedAt only for a stream that follows changes of schema, and only where the mark does not cover it.
func (p position) withNotices(followsSchema bool) position {
	if !followsSchema || p.noticedAt <= p.micros {
		p.noticedAt = 0
	}
	return p
}

// snapshotPosition is after one row, or before the first while table is empty.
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

// A cursor's detail is the mark's time. Then may come this byte with noticedAt and
// openTx, and in a snapshot the table, a zero and the key. A long key is this byte and the key deflated.
const extended = "\x01"

func (p position) cursor(head int64) reader.Cursor {
	detail := varint.Append(make([]byte, 0, 32), p.micros)
	if p.noticedAt != 0 || p.openTx != 0 {
		detail = varint.Append(append(detail, extended...), p.noticedAt, p.openTx)
	}
	cursor := reader.Cursor{Place: reader.EndOf(p.seq), Source: cursorSource, Branch: p.generation, Final: max(head, p.seq), Detail: string(detail)}
	if p.snapshot != nil {
		// A snapshot is a branch of its own, so that the hub's buffer never continues it.
		cursor.Seq, cursor.Branch = p.snapshot.rows, ^p.generation
		cursor.Detail += p.snapshot.table + "\x00" + packKey(p.snapshot.key)
	}
	return cursor
}

// plainCursor takes noticedAt and openTx out of a cursor in the log, without decoding it.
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
	p := position{mark: mark{seq: cursor.Block}, generation: cursor.Branch}
	rest, ok := varint.Scan([]byte(cursor.Detail), &p.micros)
	if more, isExtended := bytes.CutPrefix(rest, []byte(extended)); isExtended {
		rest, ok = varint.Scan(more, &p.noticedAt, &p.openTx)
	}
	if cursor.WholeBlock() == cursor.Block {
		ok = ok && len(rest) == 0
	} else {
		table, key, cut := strings.Cut(string(rest), "\x00")
		key = unpackKey(key)
		p.generation, p.snapshot = ^cursor.Branch, &snapshotPosition{rows: cursor.Seq, table: table, key: key}
		const mostRows = 1 << 53
		ok = ok && cut && utf8.ValidString(table) && cursor.Seq < mostRows && (table == "" && key == "" || isSealed(key) || json.Valid([]byte(key)))
	}
	if !ok || cursor.Floor != 0 || min(p.micros, p.noticedAt, p.openTx) < 0 || p.through() > latestTime || p.openTx > max(p.seq, 0) {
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
