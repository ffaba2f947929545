// Package segment is the stored form of the change log. The log is a series of entries in the
// order of their times, and a segment is a stretch of them, compressed into one row of pgfeed.changes.
package segment

import (
	"encoding/json"
	"slices"
	"time"
)

// Position is a point in the log: after an entry, or at the log's beginning. Its times are in microseconds.
type Position struct {
	// Seq is the number of the last change, and At the time of the last entry.
	Seq        int64  `json:"seq"`
	At         int64  `json:"at"`
	Generation string `json:"generation"`
	// OpenTx is a transaction that has begun and not ended here, or 0.
	OpenTx int64 `json:"open_tx"`
}

// Kind says what an entry is. The values are stored.
type Kind uint8

// The first three are changes, and the others notices.
const (
	Insert Kind = iota
	Update
	Delete
	// Loss says that rows may have come or gone unlogged, and begins a generation.
	Loss
	// Reshape says that the table's later changes have another shape.
	Reshape
)

// Entry is a change or a notice.
type Entry struct {
	Kind Kind
	// Seq is a change's number. A notice has that of the change before it.
	Seq, At int64
	// Tx is the number that its transaction's first change has, or would have.
	Tx        int64
	WrittenAt int64
	// Table is empty for a loss of every table.
	Table string
	// Generation is the one after the entry.
	Generation string
	// Key is compact JSON in UTF-8. The others are as Postgres spelled them, or nil.
	Key, Data, Old, Context []byte
	// Notice is nil for a change.
	Notice *Notice
}

// Notice is what a loss or a new shape has in place of rows.
type Notice struct {
	// Reason and Generation belong to a loss.
	Reason     string `json:"reason,omitempty"`
	Generation string `json:"generation,omitempty"`
	// Columns are those of a new shape, or nil if clients need not hear of it.
	Columns []Column `json:"columns,omitempty"`
	// ChangesRows says that rows which were there before now read differently.
	ChangesRows bool `json:"changes_rows,omitempty"`
}

// Column is a logged column, with its type spelled as in SQL.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// LacksOld is true of an update or a delete that a trigger of format 1 has logged.
func (e *Entry) LacksOld() bool { return e.Old == nil && (e.Kind == Update || e.Kind == Delete) }

// Size is about what the entry takes before it is compressed.
func (e *Entry) Size() int { return 16 + len(e.Key) + len(e.Data) + len(e.Old) + len(e.Context) }

// Segment is the entries between two positions. It may have none.
type Segment struct {
	After, Last Position
	Entries     []Entry
}

// Begin returns an empty segment.
func Begin(after Position) Segment { return Segment{After: after, Last: after} }

// Add puts an entry at the end, and gives it its number and its generation. It must have its time and its transaction.
func (s *Segment) Add(e Entry) {
	if e.Notice == nil {
		s.Last.Seq++
	} else if e.Kind == Loss {
		s.Last.Generation = e.Notice.Generation
	}
	e.Seq, e.Generation, s.Last.At = s.Last.Seq, s.Last.Generation, e.At
	s.Entries = append(s.Entries, e)
}

// Row is a row of pgfeed.changes. As JSON it has all its columns but the entries.
type Row struct {
	AfterSeq   int64           `json:"after_seq"`
	AfterAt    time.Time       `json:"after_at"`
	LastSeq    int64           `json:"last_seq"`
	LastAt     time.Time       `json:"last_at"`
	Step       int64           `json:"step"`
	Generation string          `json:"generation"`
	OpenTx     int64           `json:"open_tx,omitempty"`
	Bytes      int             `json:"bytes"`
	Tables     []string        `json:"tables"`
	Losses     []LossRecord    `json:"losses,omitempty"`
	Place      json.RawMessage `json:"place,omitempty"`
	Entries    []byte          `json:"-"`
}

// LossRecord repeats a loss where SQL can find it.
type LossRecord struct {
	Seq             int64  `json:"seq"`
	At              int64  `json:"at"`
	Table           string `json:"table,omitempty"`
	Reason          string `json:"reason"`
	PriorGeneration string `json:"prior_generation"`
	Generation      string `json:"generation"`
}

// Row encodes the segment. Place is where its capture goes on.
func (s *Segment) Row(step int64, place json.RawMessage) Row {
	row := Row{
		AfterSeq: s.After.Seq, AfterAt: time.UnixMicro(s.After.At).UTC(), LastSeq: s.Last.Seq, LastAt: time.UnixMicro(s.Last.At).UTC(),
		Step: step, Generation: s.Last.Generation, OpenTx: s.Last.OpenTx, Tables: []string{}, Place: place,
	}
	generation := s.After.Generation
	for i := range s.Entries {
		e := &s.Entries[i]
		if i == 0 || e.Table != s.Entries[i-1].Table {
			row.Tables = append(row.Tables, e.Table)
		}
		if e.Kind == Loss {
			row.Losses = append(row.Losses, LossRecord{e.Seq, e.At, e.Table, e.Notice.Reason, generation, e.Generation})
			generation = e.Generation
		}
	}
	slices.Sort(row.Tables)
	row.Tables = slices.Compact(row.Tables)
	row.Entries, row.Bytes = s.encode(row.Tables)
	return row
}

// Open decodes a row. Of the generation and the open transaction before it, it knows only the first.
func (r *Row) Open() (Segment, error) {
	after := Position{Seq: r.AfterSeq, At: r.AfterAt.UnixMicro(), Generation: r.Generation}
	if len(r.Losses) > 0 {
		after.Generation = r.Losses[0].PriorGeneration
	}
	s := Begin(after)
	if err := s.decode(r); err != nil {
		return Segment{}, err
	}
	if s.Last.OpenTx = r.OpenTx; s.Last != (Position{r.LastSeq, r.LastAt.UnixMicro(), r.Generation, r.OpenTx}) {
		return Segment{}, errDamaged
	}
	return s, nil
}
