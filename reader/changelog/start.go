package changelog

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/pgcode"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

func (s *stream) Start(ctx context.Context) (reader.Batch, error) {
	// So that "now" lies after what the client itself has just committed.
	if _, err := s.source.number(ctx); err != nil && !pgcode.Is(err, pgcode.ReadOnlyTransaction) {
		return reader.Batch{}, explain(err)
	}
	batch, err := pgread.Snapshot(ctx, s.source.pool, func(db pgread.Querier) (reader.Batch, error) {
		var asked int64
		if s.cursor != nil {
			asked = s.cursor.seq
		} else if s.afterSeq != nil {
			asked = *s.afterSeq
		}
		v, err := scanView(db.QueryRow(ctx, viewSQL, asked, 0))
		if err != nil {
			return reader.Batch{}, err
		}
		at, err := s.begin(ctx, db, v)
		if err == nil && !s.isTail {
			err = s.resolve(ctx, db)
		}
		return v.batch(at), err
	})
	return batch, explain(err)
}

func (s *stream) begin(ctx context.Context, db pgread.Querier, v view) (position, error) {
	switch {
	case s.cursor != nil:
		return *s.cursor, v.verify(*s.cursor)
	case s.generation != "" && s.generation != v.generation:
		return position{}, v.verify(position{generation: hashGeneration(s.generation)})
	case s.afterSeq != nil && v.standby && *s.afterSeq > v.head.seq:
		return position{}, &reader.Error{
			Code: reader.CodeUnavailable, Retry: true, Message: "after_seq: this server's database has not reached it; try again later",
		}
	case s.afterSeq != nil:
		return v.after(v.own), v.verify(v.after(v.own))
	case s.afterTime != nil:
		return v.afterTime(ctx, db, *s.afterTime)
	case s.from == "oldest":
		return v.after(v.floor), nil
	}
	at := v.after(v.head)
	if s.from == opSnapshot {
		at.snapshot = &snapshotPosition{}
	}
	return at, nil
}

// afterTime returns the position after the last change received by a time.
func (v view) afterTime(ctx context.Context, db pgread.Querier, after time.Time) (position, error) {
	switch micros := after.UnixMicro(); {
	case micros > max(v.head.micros, v.now.UnixMicro()):
		return position{}, reader.BadRequest("after_time", "it lies in the future: the database's clock says %s", v.now.UTC().Format(time.RFC3339Nano))
	case after.Before(v.beganAt):
		return position{}, v.generationChanged("that time is before this generation began, so the changes since then are not all in the log")
	case micros < v.floor.micros:
		return position{}, v.historyUnavailable()
	}
	var (
		seq        int64
		receivedAt time.Time
	)
	err := db.QueryRow(ctx, `SELECT local_seq, received_at FROM pgfeed.changes WHERE received_at <= $1 ORDER BY received_at DESC LIMIT 1`,
		after).Scan(&seq, &receivedAt)
	if errors.Is(err, pgx.ErrNoRows) || err == nil && seq <= v.floor.seq {
		return v.after(v.floor), nil
	}
	return v.after(mark{seq, receivedAt.UnixMicro()}), err
}
