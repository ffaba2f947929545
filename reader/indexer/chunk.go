package indexer

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/jsonscan"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

// Row is the Value, as a pointer, of an event of type "row". The event's Data is the row.
type Row struct {
	// Table has its schema, and quotes where SQL needs them.
	Table    string
	BlockNum int64
	// Seq is its place among the block's rows of all tables, from 0.
	Seq int64
	// Malformed says that the row nests too deep, and Data is a string of it.
	Malformed bool

	// whole is nil unless its event has only some columns, and then has all. views has its events for the streams that want only some.
	whole []byte
	views columns.Views[*driver.Event]
}

func tableField(name string) []byte {
	quoted, _ := json.Marshal(name) // A string always marshals.
	return append([]byte(`,"table":`), quoted...)
}

func (r *Row) event(cursor reader.Cursor, tableField, data []byte) *driver.Event {
	fields := append(make([]byte, 0, 160), tableField...)
	fields = strconv.AppendInt(append(fields, `,"block_num":`...), r.BlockNum, 10)
	fields = strconv.AppendInt(append(fields, `,"seq":`...), r.Seq, 10)
	if r.Malformed {
		fields = append(fields, `,"malformed":true`...)
	}
	return driver.NewEvent("row", cursor, r, fields, data)
}

// envelopeBytes is at least what the other fields of a message add to its row, but for a long name of a table.
const envelopeBytes = 256

// chunk turns the rows of one read into a batch.
type chunk struct {
	stream            *stream
	window            *window
	maxRows, maxBytes int
	// at is the cursor after the last row so far. Within a block, only its Seq changes.
	at reader.Cursor
	// mark is that of the last row, or 0.
	mark        int64
	anchorAfter int64
	events      []*driver.Event
	rows, bytes int
	// fields has the member "table" of each table's messages.
	fields [][]byte
}

func (s *stream) newChunk(w *window, at position, maxBytes int) *chunk {
	return &chunk{
		anchorAfter: w.anchorAfter(max(at.final, w.final)),
		stream:      s, window: w, at: s.batchAt(w, at.Place, at.final).End, fields: make([][]byte, len(s.catalog.tables)),
		maxRows: s.Rows.Limit(maxBytes, s.source.options.HistoryRows), maxBytes: maxBytes,
	}
}

func (c *chunk) full() bool { return c.rows == c.maxRows || c.bytes >= c.maxBytes }

// add takes the bytes that SQL has counted for the row, or 0. They may be more than its UTF-8 has,
// and a result that SQL has cut short must count as full, or the rest of its blocks would be passed over.
func (c *chunk) add(place reader.Place, source int, mark int32, counted int, stored []byte) {
	s, name := c.stream, c.stream.catalog.tables[source].Name
	if place.Block != c.at.Block && place.Block > c.at.Final {
		c.at = s.batchAt(c.window, place, c.at.Final).End
	}
	c.at.Place, c.mark = place, 0
	if place.Block <= c.anchorAfter {
		c.mark = int64(mark)
	}
	c.rows, c.bytes = c.rows+1, c.bytes+max(counted, len(stored)+envelopeBytes)
	data, wellFormed := jsonscan.Clean(stored)
	if s.rows != nil && !s.rows.Passes(name, data) {
		return
	}

	if c.fields[source] == nil {
		c.fields[source] = tableField(name)
	}
	row := &Row{Table: name, BlockNum: place.Block, Seq: place.Seq, Malformed: !wellFormed}
	event := row.event(withMark(c.at, c.mark), c.fields[source], data)
	if s.isTail {
		event.Keys = []string{name}
	}
	if s.rows != nil && s.columnsOf(name) != nil {
		// The statement has named the columns, so the row has them.
		event = project(event, s.columnsOf(name))
	}
	c.events, c.bytes = append(c.events, event), c.bytes+max(0, len(event.JSON)-len(stored)-envelopeBytes)
}

// finish ends the batch after its last row if it is full, and else after the last block that was read.
func (c *chunk) finish(through int64) driver.Batch {
	c.stream.Rows.Observe(c.rows, c.bytes)
	end, mark := reader.EndOf(through), int64(0)
	if c.full() {
		end, mark = c.at.Place, c.mark
		// Otherwise the next read would number the whole block again, and find nothing.
		if last := c.window.between(end.Block-1, end.Block); len(last) == 1 && last[0].rows == end.Seq+1 && end.Block > c.anchorAfter {
			end = reader.EndOf(end.Block)
		}
	}
	batch := c.stream.batchAt(c.window, end, c.at.Final)
	batch.Events, batch.End, batch.Forms = c.events, withMark(batch.End, mark), c.stream.source.views.Count()
	return batch
}

func (s *stream) Chunk(ctx context.Context, db *pgtx.Tx, w *window, at position, maxBytes int) (driver.Batch, error) {
	c := s.newChunk(w, at, maxBytes)
	var err error
	blocks, through := w.blocksOfRows(at.WholeBlock(), s.reach(w), c.maxRows)
	if blocks == nil || !s.filter.PassesAll() {
		blocks, through, err = s.findBlocks(ctx, db, forwards, at.WholeBlock()+1, s.reach(w), c.maxRows)
	}
	if err == nil && len(blocks) > 0 {
		err = c.read(ctx, db, forwards, blocks)
	}
	return c.finish(through), err
}

// ChunkBack implements [pgread.Backward].
func (s *stream) ChunkBack(ctx context.Context, db *pgtx.Tx, w *window, before reader.Place, limit, maxBytes int) (driver.Past, error) {
	past := driver.Past{Rest: reader.EndOf(w.oldest - 1), Oldest: w.oldest}
	if before.Block < w.oldest {
		return past, nil
	}
	c := s.newChunk(w, position{Place: before, final: w.final}, maxBytes)
	c.maxRows = min(limit, s.source.options.HistoryRows)
	blocks, through, err := s.findBlocks(ctx, db, backwards, before.Block, w.oldest, c.maxRows)
	if err == nil && len(blocks) > 0 {
		err = c.read(ctx, db, backwards, blocks)
	}
	if past.Events, past.Rest = c.events, reader.EndOf(through-1); c.full() {
		past.Rest = c.at.Place
	}
	return past, err
}

// read takes blocks in the direction's order.
func (c *chunk) read(ctx context.Context, db *pgtx.Tx, way direction, blocks []int64) error {
	var arguments filter.Arguments
	s := c.stream
	inBlocks := "= ANY (" + arguments.Add(blocks) + "::bigint[])"
	if s.filter.PassesAll() {
		// One scan of the index is cheaper than a search for each block.
		arguments = nil
		inBlocks = "BETWEEN " + arguments.Add(slices.Min(blocks)) + "::bigint AND " + arguments.Add(slices.Max(blocks)) + "::bigint"
	}
	// Going forwards, the rows are in this order already.
	order, beyond := "block, "+s.catalog.orderSQL, ">"
	if way == backwards {
		order, beyond = "block DESC, seq DESC", "<"
	}
	query := s.catalog.rowsSQL(inBlocks, func(t *table) string {
		if !s.has(t.Name) {
			return "false"
		}
		return s.whereSQL(t, &arguments, nil)
	}) + " AND (block, seq) " + beyond + " (" + arguments.Add(c.at.Block) + ", " + arguments.Add(c.at.Seq) + ") ORDER BY " + order + " LIMIT " + arguments.Add(c.maxRows)
	query = pgtx.WithinBytes("block, seq, source, "+s.catalog.markOfRowSQL()+", bytes, data", query, order, arguments.Add(c.maxBytes))

	return db.Fetch(ctx, pgtx.Query{SQL: query, Arguments: arguments, Read: func(rows pgx.Rows) error {
		var (
			place                 reader.Place
			source, mark, counted int32
			stored                pgtype.DriverBytes
		)
		for targets := []any{&place.Block, &place.Seq, &source, &mark, &counted, &stored}; !c.full() && rows.Next(); {
			if err := rows.Scan(targets...); err != nil {
				return err
			}
			c.add(place, int(source), mark, int(counted), stored)
		}
		return nil
	}})
}
