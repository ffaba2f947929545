package changelog

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// snapshotRead is one read of the rows of tables as they are now. They may be newer than the snapshot's
// position, and the changes after it then lead to the same end. So no read has to share a transaction with another.
type snapshotRead struct {
	*presenter
	start segment.Position
	// endsOnOthersRow says that its position is a row that the stream does not get.
	endsOnOthersRow bool
}

func (s *subscriber) readSnapshot(ctx context.Context, state *store.State, start segment.Position, from position, maxBytes int) (driver.Batch, error) {
	r := snapshotRead{presenter: s.newPresenter(state, from), start: start}
	r.room = maxBytes
	isDone, err := r.readTables(ctx)
	if err != nil {
		s.span.Failed()
		return driver.Batch{}, err
	}
	if !isDone && s.guard == nil {
		return s.batch(state, r.messages, s.own(r.at)), nil
	}
	// The stream must not be live before the log has every transaction that these rows show. A primary sees to that if this does not.
	readAt := time.Now()
	isLeft, _ := s.source.settle(ctx, readAt, startPatience)
	if s.guard != nil {
		// Nor may it get rows that show a transaction which has changed its access.
		isVouched, err := s.vouch(ctx, state, readAt)
		if err = cmp.Or(err, s.clearAll(ctx, s.source.log.Known())); err != nil || isLeft || !isVouched {
			return driver.Batch{End: s.own(from).cursor(state.Head.Seq), Status: statusOf(state), State: driver.Pending}, err
		}
	}
	if !isDone {
		return s.batch(state, r.messages, s.own(r.at)), nil
	}
	if isLeft && state.IsStandby {
		batch := s.batch(state, r.messages, s.own(r.at))
		batch.State = driver.Held
		return batch, nil
	}
	if r.at.snapshot = nil; s.rows != nil {
		s.rows.present = nil
	}
	return s.batch(s.source.log.Known(), r.messages, s.own(r.at)), nil
}

func (r *snapshotRead) readTables(ctx context.Context) (isDone bool, err error) {
	const longestRead = time.Second
	from, began := *r.at.snapshot, time.Now()
	for _, table := range r.state.Catalog.Among(r.stream.names()) {
		// After a loss its key may be another. The client hears of the loss before it is live.
		if table.Name < from.table || table.Relation == 0 || table.LostAt > r.at.micros {
			continue
		}
		var after []byte
		if table.Name == from.table && from.key != "" {
			if after, err = cursorSecret(r.state.Secret).open(from.table, from.key); err != nil {
				return false, err
			}
		} else if time.Since(began) > longestRead {
			r.at.snapshot = &snapshotPosition{rows: r.at.snapshot.rows + 1, table: table.Name}
			return false, nil
		}
		if isDone, err := r.readTable(ctx, table, after); !isDone {
			return false, err
		}
	}
	return true, nil
}

// readTable has Postgres find each page while the one before it is encoded.
func (r *snapshotRead) readTable(ctx context.Context, table *store.Table, after []byte) (isDone bool, err error) {
	s := r.stream
	read := tableRead{table: table, after: after, span: &s.span}
	read.most, read.bytes = s.pageFor(r.room)
	if s.rows != nil {
		if read.rows, err = s.rows.bindPresent(ctx, s.source.lookUp(r.state), table); err != nil || !read.rows.mayPass {
			return err == nil, err
		}
	}
	page, err := s.source.readRows(ctx, r.state, read)
	// The first reads of a stream are small, and have one page.
	for pagesLeft := r.room / pageBytes; err == nil; pagesLeft-- {
		found, room := page, r.room-page.bytes
		if found.rows != nil {
			s.rowBytes = found.bytes / len(found.rows)
		}
		var ahead errgroup.Group
		goesOn := found.isCut && found.last().data != nil && room > 0 && pagesLeft > 1
		if goesOn {
			read.after = found.last().storedKey
			read.most, read.bytes = s.pageFor(room)
			ahead.Go(func() (err error) {
				page, err = s.source.readRows(ctx, r.state, read)
				return err
			})
		}
		for _, row := range found.rows {
			r.addRow(row, table.Name, read.rows)
		}
		if r.room, err = max(min(r.room, room), 0), ahead.Wait(); !goesOn {
			isDone = !found.isCut && r.room > 0
			break
		}
	}
	if r.endsOnOthersRow {
		at := *r.at.snapshot
		at.key, r.at.snapshot, r.endsOnOthersRow = cursorSecret(r.state.Secret).seal(at.table, at.key), &at, false
	}
	return isDone, err
}

// pageFor asks for about as many rows as fit. Postgres spells them 50 at a time, and would throw away those beyond the bytes.
func (s *subscriber) pageFor(room int) (most, bytes int) {
	bytes = min(room, pageBytes)
	return min(bytes/max(s.rowBytes, 1)+1, s.source.options.HistoryRows), bytes
}

// addRow takes nil for the binding of a stream without a filter.
func (r *snapshotRead) addRow(row tableRow, table string, bound *binding) {
	r.at.snapshot = &snapshotPosition{rows: r.at.snapshot.rows + 1, table: table, key: string(row.storedKey)}
	if r.endsOnOthersRow = row.data == nil || bound != nil && !bound.passes(row.data); !r.endsOnOthersRow {
		key := segment.AppendKey(make([]byte, 0, len(row.key)), row.key)
		stored := &segment.Entry{Seq: r.start.Seq, At: r.start.At, Generation: r.start.Generation, Table: table, Key: key, Data: row.data}
		if bound != nil && bound.shown != nil {
			stored.Data, _ = bound.shown.Project(row.data)
		}
		r.add((&entry{stored: stored, op: opSnapshot, head: r.state.Head.Seq, snapshot: r.at.snapshot}).encode(r.stream.form()))
	}
}
