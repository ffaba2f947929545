package changelog

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// catalogAge is how old a catalog may be that a request is first tried with. The audit in the background renews it about as often.
const catalogAge = maxAuditPause

// Start lets "now" and "live" cover what the client itself has just committed or altered.
// While that cannot be done, a start in the past is served from the log as it is.
func (s *subscriber) Start(ctx context.Context) (driver.Batch, error) {
	state, err := s.source.log.Recent(ctx, catalogAge)
	if err != nil {
		return driver.Batch{}, s.source.explain(ctx, err)
	}
	began := s.guard.answeredBy(cmp.Or(s.askedAt, time.Now()))
	// A name that is not known may be that of a table which has just been renamed. Clients that poll resume all the time.
	named, unknown := s.source.lookUp(state).resolveTables(s.filter, s.narrowMeant)
	isEarly, err := s.source.catchUp(ctx, began, named.Values(tables), s.start.Resumes() || unknown != nil)
	if err != nil && s.start.Kind == driver.Now {
		return driver.Batch{}, s.source.explain(ctx, err)
	}
	return s.read(ctx, time.Since(began), func(state *store.State) (driver.Batch, error) {
		batch, failure := s.startIn(ctx, state)
		batch.IsEarly = (isEarly || err != nil) && (s.start.IsPresent() || s.guard != nil)
		return batch, failure
	})
}

func (s *subscriber) startIn(ctx context.Context, state *store.State) (driver.Batch, error) {
	// If a name is wrong, a lost position is still the error that a client must hear first.
	unresolved := s.resolve(ctx, state)
	if unresolved != nil && !isBadRequest(unresolved) {
		return driver.Batch{}, unresolved
	}
	if s.start.Resumes() && isAhead(state, s.resumed) {
		if s.guard != nil {
			return driver.Batch{}, errBehindGuard
		}
		return s.batch(state, nil, s.resumed), unresolved
	}
	at, err := s.findStart(ctx, state)
	if err == nil {
		err = s.checkNext(ctx, state, at)
	}
	if err = cmp.Or(err, unresolved); err == nil {
		err = s.prepare(ctx, state, at)
	}
	if err == nil {
		err = s.checkTables(state.Catalog, at)
	}
	if err == nil {
		err = s.startGuard(ctx, state, at)
	}
	return s.batch(state, nil, at), err
}

func isBadRequest(err error) bool {
	coded, ok := errors.AsType[*reader.Error](err)
	return ok && coded.Code == reader.CodeBadRequest
}

func (s *subscriber) findStart(ctx context.Context, state *store.State) (at position, err error) {
	var after int64
	if s.start.Resumes() {
		// A cursor of format 2 has the time of the last change of schema beside its own.
		if _, err := s.locate(ctx, state, s.resumed); err != nil || s.resumed.noticedAt <= s.resumed.micros {
			return s.own(s.resumed), err
		}
		after = s.resumed.noticedAt
	} else if after, err = s.startTime(ctx, state); err != nil {
		return at, err
	}
	found, err := s.source.log.PositionAt(ctx, state, after)
	at, s.known, s.knownIn = s.resumed, found, state.Epoch
	if next := positionOf(found).mark; !s.start.Resumes() || next.seq == at.seq && next.generation == at.generation {
		at.mark = next
	}
	if s.start.Kind == driver.Snapshot {
		at.snapshot = &snapshotPosition{}
	}
	return s.own(at), err
}

// checkNext refuses a start right before a notice that would end the stream.
func (s *subscriber) checkNext(ctx context.Context, state *store.State, at position) error {
	if at.micros >= state.Head.At || at.snapshot != nil || at.openTx != 0 {
		return nil
	}
	b, err := s.source.log.Block(ctx, state, at.micros)
	if err != nil {
		return err
	}
	if next := &b.Entries[b.Search(at.micros)]; next.Notice != nil && s.concerns(next.Table) {
		return s.obstacleAt(state, next)
	}
	return nil
}

// startTime returns the time in the log after which the stream begins.
func (s *subscriber) startTime(ctx context.Context, state *store.State) (after int64, err error) {
	log := s.source.log
	switch head := state.Head; {
	case s.start.Kind == driver.AfterPosition:
		after, err = s.timeOfSeq(ctx, state)
	case s.start.Kind == driver.AfterTime:
		after, err = s.start.Time.UnixMicro(), checkTime(state, s.start.Time)
	case s.start.Kind == driver.Oldest && s.included.Has(driver.IncludeResets):
		after = state.Floor.At
	case s.start.Kind == driver.Oldest:
		var loss segment.LossRecord
		loss, err = log.LastLoss(ctx, state, store.LossQuery{Tables: s.names()})
		after = max(state.Floor.At, loss.At)
	case head.OpenTx != 0 && head.OpenTx <= head.Seq:
		// A transaction that has been numbered in part is delivered whole.
		after, err = log.TimeOf(ctx, state, head.OpenTx)
		after--
	default:
		after = head.At
	}
	if err != nil || s.start.Generation == "" {
		return after, err
	}
	return after, s.checkGeneration(ctx, state, after)
}

func checkTime(state *store.State, after time.Time) error {
	switch micros := after.UnixMicro(); {
	case micros > max(state.Head.At, state.Now()):
		return params.BadRequest("after_time", "it lies in the future: the database's clock says %s", time.UnixMicro(state.Now()).UTC().Format(time.RFC3339Nano))
	case micros < state.BornAt:
		return resumableAfter(begins(state), generationChanged(state, "that time is before this log began, so the changes since then are not all in it"))
	case micros < state.Floor.At:
		return historyUnavailable(state)
	}
	return nil
}

// timeOfSeq returns the time of the change after_seq, or of the loss after it that began the given generation.
func (s *subscriber) timeOfSeq(ctx context.Context, state *store.State) (int64, error) {
	seq := s.start.Position
	switch {
	case seq > state.Head.Seq && state.IsStandby:
		return 0, &reader.Error{
			Code: reader.CodeUnavailable, Retry: true, Message: "after_seq: this server's database has not reached it; try again later",
		}
	case seq > state.Head.Seq:
		return 0, neverHad(state)
	case seq < state.Floor.Seq:
		if err := s.checkGeneration(ctx, state, 1); err != nil {
			return 0, err
		}
		return 0, historyUnavailable(state)
	}
	loss, err := s.source.log.LastLoss(ctx, state, store.LossQuery{Begins: s.start.Generation})
	switch {
	case err != nil || loss.At != 0 && loss.Seq == seq:
		return loss.At, err
	case seq == state.Floor.Seq:
		return state.Floor.At, nil
	}
	return s.source.log.TimeOf(ctx, state, seq)
}

// checkGeneration lets an earlier generation pass if no table of the stream has had a loss from its end to the start.
func (s *subscriber) checkGeneration(ctx context.Context, state *store.State, start int64) error {
	if s.start.Generation == state.Head.Generation {
		return nil
	}
	ended, err := s.source.log.LastLoss(ctx, state, store.LossQuery{Ends: s.start.Generation})
	if err != nil {
		return err
	}
	if ended.At == 0 {
		return generationChanged(state, "that generation is no longer in the log, or is from another database")
	}
	loss, err := s.source.log.LastLoss(ctx, state, store.LossQuery{From: ended.At, Through: start, Tables: s.names()})
	if err != nil || loss.At == 0 {
		return err
	}
	return lost(state, loss.Table, loss.Reason, loss.At)
}
