package changelog

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
)

// prepareStart lets "now" and "live" cover what the client itself has just
// committed or altered. While that cannot be done, a start in the past is served
// from the log as it is, and does not queue for the log's lock.
func (s *subscriber) prepareStart(ctx context.Context) error {
	// If a name is wrong, a lost position is still the error that a client must hear first.
	if err := s.resolve(ctx); err != nil && !isBadRequest(err) {
		return err
	}
	err := s.source.recentFailure()
	if err == nil {
		s.isEarly, err = s.source.catchUp(ctx)
	}
	s.isEarly = s.isEarly || err != nil
	// Clients that poll resume all the time. The audit in the background serves them when they would cost too much.
	if err == nil && s.isResolved && (!s.start.Resumes() || s.source.auditTime.Tokens() > 0) {
		err = s.source.auditAndCatchUp(ctx, s.filter.Values(tables))
	}
	if s.start.Kind == driver.Now {
		return err
	}
	return nil
}

func isBadRequest(err error) bool {
	coded, ok := errors.AsType[*reader.Error](err)
	return ok && coded.Code == reader.CodeBadRequest
}

func (s *subscriber) Locate(ctx context.Context, db *pgtx.Tx, v view) (driver.Batch, error) {
	after, err := s.startTime(ctx, db, v)
	if err != nil {
		return driver.Batch{}, err
	}
	var snapshot *snapshotPosition
	if s.start.Kind == driver.Snapshot {
		snapshot = &snapshotPosition{}
	}
	batch, err := s.startAfter(ctx, db, v, after, snapshot)
	batch.IsEarly = s.isEarly && s.start.IsPresent()
	return batch, err
}

// lastMarkSQL finds the last change or loss up to a time, or else the floor.
var lastMarkSQL = `
	SELECT seq, ` + micros("at") + ` FROM (
		(SELECT local_seq, received_at FROM pgfeed.changes WHERE received_at <= $1 ORDER BY received_at DESC LIMIT 1)
		UNION ALL
		(SELECT after_seq, received_at FROM pgfeed.notices WHERE received_at <= $1 AND reason IS NOT NULL ORDER BY received_at DESC LIMIT 1)
		UNION ALL
		SELECT floor, floor_at FROM pgfeed.log_state
	) marks (seq, at) ORDER BY at DESC LIMIT 1`

// startTime returns the time in the log after which the stream begins.
func (s *subscriber) startTime(ctx context.Context, db *pgtx.Tx, v view) (after int64, err error) {
	switch {
	case s.start.Kind == driver.AfterPosition:
		after, err = s.timeOfSeq(ctx, db, v)
	case s.start.Kind == driver.AfterTime:
		after, err = s.start.Time.UnixMicro(), v.checkTime(s.start.Time)
	case s.start.Kind == driver.Oldest && s.included.Has(driver.IncludeResets):
		after = v.floor.micros
	case s.start.Kind == driver.Oldest:
		var loss notice
		loss, err = s.lastLoss(ctx, db, 0, latestTime)
		after = max(v.floor.micros, loss.micros)
	default:
		after, err = timeOfNow(ctx, db)
	}
	if err != nil || s.start.Generation == "" {
		return after, err
	}
	return after, s.checkGeneration(ctx, db, v, after)
}

func timeOfNow(ctx context.Context, db *pgtx.Tx) (after int64, err error) {
	// A transaction that has been numbered in part is delivered whole. Each row has two microseconds.
	err = db.QueryRow(ctx, `SELECT `+micros(`coalesce((SELECT received_at - interval '2 microseconds' FROM pgfeed.changes WHERE local_seq = open_tx),
			greatest(head_at, noticed_at))`)+` FROM pgfeed.log_state`).Scan(&after)
	return after, err
}

func (v view) checkTime(after time.Time) error {
	switch micros := after.UnixMicro(); {
	case micros > max(v.head.micros, v.now):
		return params.BadRequest("after_time", "it lies in the future: the database's clock says %s", time.UnixMicro(v.now).UTC().Format(time.RFC3339Nano))
	case micros < v.bornAt:
		return resumableAfter(v.begins(), v.generationChanged("that time is before this log began, so the changes since then are not all in it"))
	case micros < v.floor.micros:
		return v.historyUnavailable()
	}
	return nil
}

// timeOfSeq returns the time of the change after_seq, or of the loss after it that began the given generation.
func (s *subscriber) timeOfSeq(ctx context.Context, db *pgtx.Tx, v view) (after int64, err error) {
	switch seq := s.start.Position; {
	case seq > v.head.seq && v.standby:
		return 0, &reader.Error{
			Code: reader.CodeUnavailable, Retry: true, Message: "after_seq: this server's database has not reached it; try again later",
		}
	case seq > v.head.seq:
		return 0, v.neverHad()
	case seq < v.floor.seq:
		if err := s.checkGeneration(ctx, db, v, 0); err != nil {
			return 0, err
		}
		return 0, v.historyUnavailable()
	}
	err = db.QueryRow(ctx, `SELECT `+micros(`coalesce(
		(SELECT max(received_at) FROM pgfeed.notices WHERE after_seq = $1 AND generation = $2 AND reason IS NOT NULL),
		(SELECT received_at FROM pgfeed.changes WHERE local_seq = $1))`), s.start.Position, s.start.Generation).Scan(&after)
	return max(after, v.floor.micros), err
}

// checkGeneration lets an earlier generation pass if no table of the stream has had a loss from its end to the start.
func (s *subscriber) checkGeneration(ctx context.Context, db *pgtx.Tx, v view, start int64) error {
	if s.start.Generation == v.generation {
		return nil
	}
	var endedAt int64
	err := db.QueryRow(ctx, `SELECT `+micros("min(received_at)")+` FROM pgfeed.notices WHERE prior_generation = $1 AND reason IS NOT NULL`,
		s.start.Generation).Scan(&endedAt)
	if err != nil {
		return err
	}
	if endedAt == 0 {
		return v.generationChanged("that generation is no longer in the log, or is from another database")
	}
	loss, err := s.lastLoss(ctx, db, endedAt, start)
	if err != nil || loss.micros == 0 {
		return err
	}
	return v.lost(loss)
}

// lastLoss returns the last loss of the stream's tables between two times. Its time is 0 if there is none.
func (s *subscriber) lastLoss(ctx context.Context, db *pgtx.Tx, from, through int64) (loss notice, err error) {
	err = db.QueryRow(ctx, `
		SELECT `+micros("received_at")+`, coalesce(table_name, ''), reason FROM pgfeed.notices
		WHERE received_at BETWEEN $1 AND $2 AND reason IS NOT NULL AND (table_name = ANY ($3)) IS NOT FALSE ORDER BY received_at DESC LIMIT 1`,
		time.UnixMicro(from), time.UnixMicro(through), s.filter.Values(tables)).Scan(&loss.micros, &loss.table, &loss.reason)
	if errors.Is(err, pgx.ErrNoRows) {
		return notice{}, nil
	}
	return loss, err
}
