package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/pgfeed/pgfeed/internal/segment"
)

// Writer numbers whole transactions, in the order in which a capture hands them over, into the segment that follows a state.
type Writer struct {
	log     *Log
	base    *State
	segment segment.Segment
	clock   int64
	// shapes has the lists of the tables that it has reshaped, and lostAfter the number after which each had its last loss.
	shapes    map[string][]Shape
	lostAfter map[string]int64
}

// NewWriter goes on in the state's open transaction, if it has one.
func (l *Log) NewWriter(base *State, entries int) *Writer {
	w := &Writer{log: l, base: base, segment: segment.Begin(base.Head), clock: base.Now(), shapes: map[string][]Shape{}, lostAfter: map[string]int64{}}
	w.segment.Entries = make([]segment.Entry, 0, entries)
	return w
}

// add gives an entry its time, which rises even if the clock steps back.
func (w *Writer) add(e segment.Entry) {
	last := &w.segment.Last
	if last.OpenTx == 0 {
		last.OpenTx = last.Seq + 1
	}
	e.Tx, e.At = last.OpenTx, max(w.clock, last.At+1)
	w.segment.Add(e)
}

// Change adds an insert, an update or a delete, which has no numbers yet. It leaves out an update of only hidden columns, which would show when they changed.
func (w *Writer) Change(e segment.Entry) {
	if e.Kind == segment.Update && bytes.Equal(e.Old, e.Data) {
		if shape := w.ShapeOf(e.Table); shape != nil && !shape.KeepsAll {
			return
		}
	}
	w.add(e)
}

// Now returns the database's clock as the writer began.
func (w *Writer) Now() int64 { return w.clock }

// Commit ends the transaction.
func (w *Writer) Commit() { w.segment.Last.OpenTx = 0 }

// Lose adds a loss of a table, or of all for "". Nobody can have read between two with no change between them, so the first stands for both.
func (w *Writer) Lose(table, reason string) {
	if after, isLost := w.lostAfter[table]; !isLost || after != w.segment.Last.Seq {
		w.lostAfter[table] = w.segment.Last.Seq
		w.add(segment.Entry{Kind: segment.Loss, Table: table, WrittenAt: w.clock, Notice: &segment.Notice{Reason: reason, Generation: newGeneration()}})
	}
}

func newGeneration() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

func (w *Writer) shapesOf(table string) []Shape {
	if shapes, isReshaped := w.shapes[table]; isReshaped {
		return shapes
	}
	if t := w.base.Catalog.Table(table); t != nil {
		return t.ShapesFrom(w.base.Floor.At)
	}
	return nil
}

// ShapeOf returns the shape that a table's next change has, or nil.
func (w *Writer) ShapeOf(table string) *Shape {
	if shapes := w.shapesOf(table); len(shapes) > 0 {
		return &shapes[len(shapes)-1]
	}
	return nil
}

// Reshape says what shape a table's changes have from here on. That adds a notice if it is another one, or if DDL has rewritten the rows.
func (w *Writer) Reshape(table string, next Shape, isRewritten bool) {
	var notice segment.Notice
	switch last := w.ShapeOf(table); {
	case last == nil:
	case !last.looksLike(&next):
		notice = segment.Notice{Columns: next.announced(), ChangesRows: isRewritten || !last.keepsRows(&next)}
	case isRewritten && (!last.IsAnnounced || last.Version != next.Version):
		notice = segment.Notice{Columns: next.announced(), ChangesRows: true}
	// A writer's change has announced this very DDL, and could not know of the rewrite.
	case isRewritten && !last.ChangedRows:
		notice.ChangesRows = true
	case last.readsLike(&next):
		return
	}
	w.add(segment.Entry{Kind: segment.Reshape, Table: table, WrittenAt: next.WrittenAt, Notice: &notice})
	next.At, next.IsAnnounced, next.ChangedRows = w.segment.Last.At, notice.Columns != nil, notice.ChangesRows
	w.shapes[table] = append(slices.Clip(w.shapesOf(table)), next)
}

// Consumed is what an append takes from the inbox in the same transaction.
type Consumed struct {
	Ranges Ranges `json:"-"`
	// Rows, unless it is 0, is how many the ranges must have.
	Rows int `json:"rows,omitempty"`
	// Awaits are transactions from the WAL. The append waits until they are visible, so that a snapshot has all that the log has.
	Awaits     IDs         `json:"awaits,omitempty"`
	Partitions []Partition `json:"partitions,omitempty"`
}

// Partition counts the rows that have come to a partition, less those that have gone.
type Partition struct {
	Table  string `json:"table"`
	Origin uint32 `json:"origin"`
	Added  int64  `json:"added"`
	LastID int64  `json:"last_id"`
}

// Append stores the segment with the place where its capture goes on, unless the log has moved since the writer's state.
// It holds no lock across a round trip, so an instance that freezes holds up no other.
func (w *Writer) Append(ctx context.Context, place any, consumed Consumed) (isAppended bool, err error) {
	placeJSON, err := json.Marshal(place)
	if err != nil {
		return false, err
	}
	row, askedAt := w.segment.Row(w.base.Step+1, placeJSON), time.Now()
	// A plain append changes nothing in the catalog, and its state has just been read.
	isPlain := len(w.shapes)+len(row.Losses)+len(consumed.Partitions) == 0 && w.base.Slot == nil
	arguments := struct {
		Consumed
		Epoch   string             `json:"epoch"`
		Segment segment.Row        `json:"segment"`
		Shapes  map[string][]Shape `json:"shapes,omitempty"`
		IsPlain bool               `json:"is_plain"`
	}{consumed, w.base.Epoch, row, w.shapes, isPlain}
	answer, err := w.log.send(ctx, Call{Action: "append", Arguments: arguments, Result: &isAppended, Ranges: consumed.Ranges, entries: row.Entries})
	switch {
	case err != nil:
	case !isAppended:
		_, err = w.log.adoptAnswer(ctx, answer, askedAt, nil)
	case !isPlain:
		_, err = w.log.adoptAnswer(ctx, answer, askedAt, newBlock(w.segment))
	default:
		next := *w.base
		next.Head, next.Step, next.Place = w.segment.Last, row.Step, placeJSON
		_, err = w.log.adopt(ctx, &next, newBlock(w.segment))
	}
	return isAppended, err
}

// Progress is what one step of a capture has come to.
type Progress struct {
	// SettledAt, unless it is zero, is a time by this machine's clock. All that had committed by then is in the log.
	SettledAt time.Time
	// IsBehind says that more waits than a step can take, and IsCommitting that a commit is under way that may wake nobody.
	IsBehind, IsCommitting bool
	// Transactions counts those that it has appended.
	Transactions int
}
