package iotaindexer

import (
	"context"
	"errors"
	"slices"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
)

// ReadBack takes missing rows for the beginning of history. They show only once their snapshot has ended, so it reads again.
func (s *stream) ReadBack(ctx context.Context, before reader.Place, limit, maxBytes int) (driver.Past, error) {
	for {
		past, err := s.Loop.ReadBack(ctx, before, limit, maxBytes)
		lost, isCoded := errors.AsType[*reader.Error](err)
		if !isCoded || lost.Code != reader.CodeHistoryUnavailable || lost.Oldest <= s.afterGap {
			return past, err
		}
		s.afterGap = lost.Oldest
	}
}

func (s *stream) ChunkBack(ctx context.Context, db *pgtx.Tx, v view, before reader.Place, limit, maxBytes int) (driver.Past, error) {
	oldest, err := v.oldestCheckpoint(ctx, db)
	oldest = max(oldest, s.afterGap)
	if err != nil || before.Block < oldest {
		return driver.Past{Oldest: oldest, Rest: before}, err
	}
	past := driver.Past{Oldest: oldest, Rest: reader.EndOf(oldest - 1)}
	left, err := transactionsBefore(ctx, db, oldest, before)
	if err != nil || left.width() <= 0 {
		return past, err
	}

	// The first transaction may have nothing left before the place.
	rows := s.Rows.LimitBack(limit+1, maxBytes, s.source.options.HistoryRows)
	chosen, err := s.choose(ctx, db, v, left, rows)
	if err == nil {
		chosen, err = s.fit(ctx, db, chosen, maxBytes)
	}
	if err == nil && chosen.first > left.first {
		var lowest position
		lowest, err = v.afterTx(ctx, db, chosen.first)
		lowest.events = 0
		past.Rest = lowest.place()
	}
	var found layouts
	if err == nil {
		found, err = s.source.findLayouts(ctx, db, v, chosen)
	}
	if err != nil {
		return driver.Past{}, err
	}
	transactions, err := s.load(ctx, db, v, chosen)
	if err != nil {
		return driver.Past{}, err
	}

	var scratch []byte
	out := encoder{view: v, matcher: s.matcher, room: maxBytes}
	for _, t := range slices.Backward(transactions) {
		s.source.undecodable.Add(float64(found.decode(t, &scratch)))
		undecided := s.checkDecided(t)
		if undecided != nil && len(out.events) == 0 {
			return driver.Past{}, undecided
		}
		if undecided != nil || !out.addBack(t, before, limit) {
			past.Rest = out.events[len(out.events)-1].Cursor.Place
			break
		}
	}
	past.Events = out.events
	return past, nil
}

// transactionsBefore returns those from a checkpoint on that may have messages before a place.
func transactionsBefore(ctx context.Context, db *pgtx.Tx, oldest int64, before reader.Place) (choice, error) {
	left := choice{isBack: true}
	err := db.QueryRow(ctx, `
		SELECT (SELECT min_tx_sequence_number FROM checkpoints WHERE sequence_number = $1),
		       (SELECT network_total_transactions - 1 FROM checkpoints WHERE sequence_number = $2)`,
		oldest, before.Block).Scan(&left.first, &left.through)
	left.through = min(left.through, (before.Seq-1)>>eventBits)
	return left, err
}

// addBack adds a transaction's messages before a place, newest first. It stops once the encoder is full, and reports whether room is left.
func (e *encoder) addBack(t *Transaction, before reader.Place, limit int) (hasRoom bool) {
	for count := len(t.Events); count >= 0; count-- {
		e.moveTo(t, int64(count))
		switch {
		case e.at.place().Compare(before) >= 0:
		case count == 0 && e.matcher.matches(t):
			e.addTransaction(t)
		case count > 0 && e.matcher.matches(t.Events[count-1]):
			e.addEvent(t.Events[count-1])
		}
		if len(e.events) > 0 && (e.room <= 0 || len(e.events) >= limit) {
			return false
		}
	}
	return true
}
