package segment

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/pgfeed/pgfeed/internal/lib/varint"
)

// The entries begin with one of these bytes. Then comes each entry:
//
//	kind, table   Varints. The table is an index into the row's list.
//	at, tx        Varints, each less that of the entry before.
//	written_at    A varint, less that of the change before.
//	key, data, old, context
//	              Each is its length plus one, or 0 for nil, and its bytes. A notice has its JSON as data.
const (
	plain byte = iota + 1
	compressed
)

var errDamaged = errors.New("a segment of the change log is damaged")

// maxBytes is more than Postgres can store in a row.
const maxBytes = 1 << 30

// With these options neither can fail. They take memory, so a server that writes and reads little never makes them.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(1<<20))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxBytes), zstd.WithDecodeAllCapLimit(true))
		return d
	})
)

func (s *Segment) encode(tables []string) (stored []byte, size int) {
	for i := range s.Entries {
		size += s.Entries[i].Size()
	}
	text := append(make([]byte, 0, size+64), plain)
	at, tx, writtenAt := s.After.At, s.After.Seq, s.After.At
	for i := range s.Entries {
		e := &s.Entries[i]
		table, _ := slices.BinarySearch(tables, e.Table)
		text = varint.Append(text, int64(e.Kind), int64(table), e.At-at, e.Tx-tx, e.WrittenAt-writtenAt)
		at, tx, writtenAt = e.At, e.Tx, e.WrittenAt
		data := e.Data
		if e.Notice != nil {
			data, _ = json.Marshal(e.Notice) // It has only strings and booleans.
		}
		for _, value := range [...][]byte{e.Key, data, e.Old, e.Context} {
			if value == nil {
				text = append(text, 0)
			} else {
				text = append(binary.AppendUvarint(text, uint64(len(value))+1), value...)
			}
		}
	}
	// A lone change gains too little for the time that it would wait.
	const worthCompressing = 1024
	if size = len(text) - 1; size < worthCompressing {
		return text, size
	}
	return encoder().EncodeAll(text[1:], append(make([]byte, 0, size/4), compressed)), size
}

func (s *Segment) decode(r *Row) (err error) {
	if len(r.Entries) == 0 || r.Bytes < 0 || r.Bytes > maxBytes {
		return errDamaged
	}
	text := r.Entries[1:]
	switch r.Entries[0] {
	case plain:
	case compressed:
		if text, err = decoder().DecodeAll(text, make([]byte, 0, r.Bytes)); err != nil {
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
	default:
		return errDamaged
	}
	s.Entries = make([]Entry, 0, max(0, min(r.LastSeq-r.AfterSeq, int64(len(text)))))
	last := Entry{At: s.After.At, Tx: s.After.Seq, WrittenAt: s.After.At}
	for len(text) > 0 {
		if text, err = last.decodeNext(text, r.Tables); err != nil {
			return err
		}
		s.Add(last)
	}
	return nil
}

// decodeNext turns an entry into the one that follows it.
func (e *Entry) decodeNext(text []byte, tables []string) (rest []byte, err error) {
	var kind, table, at, tx, writtenAt int64
	text, ok := varint.Scan(text, &kind, &table, &at, &tx, &writtenAt)
	if !ok || uint64(kind) > uint64(Reshape) || uint64(table) >= uint64(len(tables)) {
		return nil, errDamaged
	}
	*e = Entry{Kind: Kind(kind), Table: tables[table], At: e.At + at, Tx: e.Tx + tx, WrittenAt: e.WrittenAt + writtenAt}
	for _, value := range [...]*[]byte{&e.Key, &e.Data, &e.Old, &e.Context} {
		length, prefix := binary.Uvarint(text)
		if prefix <= 0 || length > uint64(len(text)-prefix)+1 {
			return nil, errDamaged
		}
		if text = text[prefix:]; length > 0 {
			*value, text = text[:length-1:length-1], text[length-1:]
		}
	}
	if e.Kind >= Loss {
		e.Notice = &Notice{}
		if json.Unmarshal(e.Data, e.Notice) != nil {
			return nil, errDamaged
		}
		e.Data = nil
	}
	return text, nil
}
