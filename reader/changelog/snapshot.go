package changelog

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgcode"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// The function takes its snapshot after the table's lock, which no stricter level allows.
var tableReads = pgtx.NewKind("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY", pgread.LockTimeout, store.Guard, pgtx.Set("jit", "off"))

const (
	// maxScan is the most rows that one read of a filtered snapshot looks through.
	maxScan = 50_000
	// lockedPause is how long the snapshots of a table wait after one has not got its lock, so that they cannot take every turn.
	lockedPause = 500 * time.Millisecond
)

// snapshotRead is one read of the rows of tables as they are now. They may be newer than the snapshot's
// position, and the changes after it then lead to the same end. So no read has to share a transaction with another.
type snapshotRead struct {
	*presenter
	start segment.Position
	rows  int
	// hasPaused says that it has looked through as many rows as one read may, and
	// endsOnOthersRow that its position is a row that the stream does not get.
	hasPaused, endsOnOthersRow bool
}

func (s *subscriber) readSnapshot(ctx context.Context, state *store.State, start segment.Position, from position, maxBytes int) (driver.Batch, error) {
	r := snapshotRead{presenter: s.newPresenter(state, from), start: start}
	r.room = maxBytes
	isDone, err := r.readTables(ctx)
	if err != nil {
		s.span.Failed()
		return driver.Batch{}, err
	}
	if !isDone {
		return s.batch(state, r.messages, s.own(r.at)), nil
	}
	// The stream must not be live before the log has every transaction that these rows show. A primary sees to that if this does not.
	if isLeft, _ := s.source.settle(ctx, startPatience); isLeft && state.IsStandby {
		batch := s.batch(state, r.messages, s.own(r.at))
		batch.State = driver.Held
		return batch, nil
	}
	r.at.snapshot = nil
	return s.batch(s.source.log.Known(), r.messages, s.own(r.at)), nil
}

func (r *snapshotRead) isFull() bool {
	return r.room <= 0 || r.rows >= r.stream.source.options.HistoryRows || r.hasPaused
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
		if err := r.readTable(ctx, table, after); err != nil || r.isFull() {
			return false, err
		}
	}
	return true, nil
}

func (r *snapshotRead) readTable(ctx context.Context, table *store.Table, after []byte) error {
	s, wanted := r.stream, map[string][]string{}
	if locked, wasLocked := s.source.lockedTables.Load(table.Name); wasLocked && time.Since(locked.(failure).at) < lockedPause {
		return locked.(failure).err
	}
	var bound *binding
	if s.rows != nil {
		var err error
		if bound, err = s.rows.bindPresent(ctx, s.source.lookUp(r.state), table); err != nil || bound.nodes == nil {
			return err
		}
		for _, w := range bound.nodes.Where() {
			wanted[w.Path] = w.Values
		}
	}
	wantedJSON, _ := json.Marshal(wanted) // Strings always marshal.
	most, encoding, began := s.source.options.HistoryRows-r.rows, r.state.Encoding, time.Now()
	err := tableReads.Fetch(ctx, s.source.pool, pgtx.Query{
		SQL: `SELECT ` + encoding.Stored("key") + `, ` + encoding.Key("key") + `, ` + encoding.Value("data") + `, bytes
			FROM pgfeed.snapshot($1, convert_from($2, getdatabaseencoding())::json, $3, $4, $5::text::jsonb, $6)`,
		Arguments: []any{table.Name, after, most, r.room, string(wantedJSON), min(max(s.span.Width(), int64(most)), maxScan)},
		Read:      func(rows pgx.Rows) error { return r.addRows(rows, table.Name, bound) },
	})
	if r.hasPaused {
		s.span.Exhausted(time.Since(began))
	}
	if r.endsOnOthersRow {
		at := *r.at.snapshot
		at.key, r.at.snapshot, r.endsOnOthersRow = cursorSecret(r.state.Secret).seal(at.table, at.key), &at, false
	}
	switch {
	case pgcode.Is(err, pgcode.LockNotAvailable):
		s.source.lockedTables.Store(table.Name, failure{err, time.Now()})
	case after != nil && pgcode.Is(err, pgcode.DataException):
		return pgread.ErrDamagedCursor
	case pgcode.Is(err, pgcode.Raised):
		return pgread.Blocked("%s can have no snapshot now: %s", table.Name, pgcode.Message(err))
	}
	return err
}

// addRows counts no fewer bytes than SQL has, so a result that SQL has cut short leaves the read full. The binding is nil without where.
func (r *snapshotRead) addRows(rows pgx.Rows, table string, bound *binding) error {
	var (
		storedKey, key, data []byte
		bytes                int
	)
	_, err := pgx.ForEachRow(rows, []any{&storedKey, &key, &data, &bytes}, func() error {
		if r.isFull() {
			return nil
		}
		r.at.snapshot = &snapshotPosition{rows: r.at.snapshot.rows + 1, table: table, key: string(storedKey)}
		r.rows, r.hasPaused = r.rows+1, data == nil
		room := r.room - bytes
		if r.endsOnOthersRow = data == nil || bound != nil && !bound.passes(data); !r.endsOnOthersRow {
			stored := &segment.Entry{Seq: r.start.Seq, At: r.start.At, Generation: r.start.Generation, Table: table, Key: segment.AppendKey(nil, key), Data: data}
			r.add((&entry{stored: stored, op: opSnapshot, head: r.state.Head.Seq, snapshot: r.at.snapshot}).encode(r.stream.form()))
		}
		r.room = min(r.room, room)
		return nil
	})
	return err
}
