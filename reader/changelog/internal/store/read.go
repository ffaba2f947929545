package store

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// A block has at most this many segments, and ends with the one that brings it to these bytes.
const blockSegments, blockBytes = 2000, 512 << 10

const rowColumns = `(SELECT pgfeed.epoch()), after_seq, after_at, last_seq, last_at, step, generation, coalesce(open_tx, 0), bytes, tables, losses`

// The window needs no sort, and so stops at the last segment that is wanted.
var blockSQL = `
	SELECT ` + rowColumns + `, entries FROM pgfeed.changes
	WHERE last_at > $1 AND last_at <= (
		SELECT last_at FROM (
			SELECT last_at, sum(bytes) OVER so_far AS total, row_number() OVER so_far AS number, lead(step) OVER so_far AS next FROM pgfeed.changes
			WHERE last_at > $1 WINDOW so_far AS (ORDER BY last_at, step ROWS UNBOUNDED PRECEDING)) sized
		WHERE total >= ` + strconv.Itoa(blockBytes) + ` OR number = ` + strconv.Itoa(blockSegments) + ` OR last_at >= $2 OR next IS NULL LIMIT 1)
	ORDER BY last_at, step LIMIT ` + strconv.Itoa(blockSegments)

// queryRows reads rowColumns and the entries.
func queryRows(sql string, state *State, found *[]segment.Row, arguments ...any) pgtx.Query {
	return pgtx.Query{SQL: sql, Arguments: arguments, Read: func(rows pgx.Rows) (err error) {
		*found, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (r segment.Row, err error) {
			var epoch string
			err = row.Scan(&epoch, &r.AfterSeq, &r.AfterAt, &r.LastSeq, &r.LastAt, &r.Step, &r.Generation, &r.OpenTx, &r.Bytes, &r.Tables, &r.Losses, &r.Entries)
			if err == nil && epoch != state.Epoch {
				err = ErrStale
			}
			return r, err
		})
		return err
	}}
}

// join opens rows that follow each other as one segment.
func join(rows []segment.Row) (joined segment.Segment, err error) {
	for i := range rows {
		next, err := rows[i].Open()
		switch {
		case err != nil:
			return joined, err
		case i == 0:
			joined = next
		case next.After.At != joined.Last.At:
			return joined, ErrStale
		default:
			joined.Entries, joined.Last = append(joined.Entries, next.Entries...), next.Last
		}
	}
	return joined, nil
}

// Cached returns the block with the first entry after a time if that is in memory, and else nil.
func (l *Log) Cached(state *State, at int64) *Block {
	b, _ := l.cache.find(state.Epoch, at)
	return b
}

// Block returns the one with the first entry after a time, which lies from the state's floor to before its head. It may reach beyond the head.
func (l *Log) Block(ctx context.Context, state *State, at int64) (*Block, error) {
	b, until := l.cache.find(state.Epoch, at)
	if b != nil {
		return b, nil
	}
	fetched, err, _ := l.fetches.Do(state.Epoch+" "+strconv.FormatInt(at, 10), func() (any, error) {
		var rows []segment.Row
		if err := pgread.Fetch(ctx, l.Pool, queryRows(blockSQL, state, &rows, time.UnixMicro(at), time.UnixMicro(min(until, state.Head.At)))); err != nil {
			return nil, err
		}
		joined, err := join(rows)
		if err == nil && (len(rows) == 0 || joined.After.At > at) {
			err = ErrStale
		}
		if err != nil {
			return nil, err
		}
		b := newBlock(joined)
		l.cache.add(state.Epoch, b)
		return b, nil
	})
	b, _ = fetched.(*Block)
	return b, err
}

// The window needs no sort, and so stops at the first segment that is wanted.
const skipSQL = `
	SELECT pgfeed.epoch(), pgfeed.micros(first), after_seq, pgfeed.micros(after_at), coalesce(losses -> 0 ->> 'prior_generation', generation) FROM (
		SELECT *, first_value(after_at) OVER so_far AS first, row_number() OVER so_far AS number FROM pgfeed.changes
		WHERE last_at > $1 WINDOW so_far AS (ORDER BY last_at, step ROWS UNBOUNDED PRECEDING)) numbered
	WHERE tables && ($3::text[] || ''::text) OR last_at >= $2 OR number = 2000 LIMIT 1`

// Skip returns a position up to which nothing after another concerns some tables, and reads no entry for that. It keeps the open transaction.
func (l *Log) Skip(ctx context.Context, state *State, from segment.Position, tables []string) (segment.Position, error) {
	var (
		epoch string
		first int64
		to    = from
	)
	err := pgread.Send(ctx, l.Pool, scanRow(skipSQL, []any{time.UnixMicro(from.At), time.UnixMicro(state.Head.At), tables}, &epoch, &first, &to.Seq, &to.At, &to.Generation))
	if err == nil && (epoch != state.Epoch || first > from.At) {
		err = ErrStale
	}
	if err != nil || to.At <= from.At {
		return from, err
	}
	return to, nil
}

// PositionAt returns the position after the last entry up to a time, or else the floor.
func (l *Log) PositionAt(ctx context.Context, state *State, at int64) (segment.Position, error) {
	if at >= state.Head.At {
		return state.Head, nil
	}
	if at <= state.Floor.At {
		return state.Floor, nil
	}
	b, err := l.Block(ctx, state, at)
	if err != nil {
		return segment.Position{}, err
	}
	return b.Before(b.Search(at)), nil
}

// TimeOf returns the time of a change that lies after the state's floor and through its head.
func (l *Log) TimeOf(ctx context.Context, state *State, seq int64) (at int64, err error) {
	err = pgread.Send(ctx, l.Pool, scanRow(`SELECT pgfeed.micros(after_at) FROM pgfeed.changes WHERE last_seq >= $1 AND last_seq > after_seq ORDER BY last_seq LIMIT 1`, []any{seq}, &at))
	for err == nil {
		var b *Block
		if b, err = l.Block(ctx, state, at); err != nil {
			break
		}
		for i := range b.Entries {
			if e := &b.Entries[i]; e.Seq == seq && e.Notice == nil {
				return e.At, nil
			}
		}
		if at = b.Last.At; b.Last.Seq >= seq {
			err = ErrStale
		}
	}
	return 0, err
}

// LossQuery asks for the last loss that meets all its conditions. A field that is zero is no condition.
type LossQuery struct {
	From    int64    `json:"from,omitempty"`
	Through int64    `json:"through,omitempty"`
	Tables  []string `json:"tables,omitempty"`
	// Ends and Begins are generations.
	Ends   string `json:"ends,omitempty"`
	Begins string `json:"begins,omitempty"`
}

const lossSQL = `
	SELECT to_json(loss) FROM json_to_record($2::text::json) q ("from" bigint, through bigint, tables text[], ends text, begins text), LATERAL (
		SELECT loss.* FROM (SELECT losses FROM pgfeed.changes WHERE losses IS NOT NULL AND last_at > $1 ORDER BY last_at DESC) segments, LATERAL (
			SELECT * FROM jsonb_to_recordset(losses) l (seq bigint, at bigint, "table" text, reason text, prior_generation text, generation text)
			WHERE (at >= q.from AND at <= through AND "table" = ANY (tables) AND prior_generation = ends AND generation = begins) IS NOT FALSE ORDER BY at DESC) loss
		LIMIT 1) loss`

// LastLoss returns a loss after the state's floor. Its time is 0 if there is none.
func (l *Log) LastLoss(ctx context.Context, state *State, q LossQuery) (loss segment.LossRecord, err error) {
	text, _ := json.Marshal(q) // It has only strings and numbers.
	err = pgread.Send(ctx, l.Pool, scanRow(lossSQL, []any{time.UnixMicro(state.Floor.At), string(text)}, &loss))
	return loss, err
}
