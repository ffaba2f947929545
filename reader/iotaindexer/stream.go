package iotaindexer

import (
	"context"
	"errors"
	"time"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// stream reads for one subscriber or one tail, as the steps of its loop. All
// that correctness needs is in the cursor; the stream remembers only how to shape its reads.
type stream struct {
	pgread.Loop[position, view]
	matcher
	start  driver.Start
	source *source
	isTail bool

	hasWatermarks bool
	// A stream that needs objects asks about their tables only now and then.
	objects          objectTables
	objectsCheckedAt time.Time
	// unfinished is the transaction within which the last batch ended. One with
	// many large events would otherwise be loaded again for each few of them.
	unfinished *Transaction

	// afterGap is the checkpoint below which such a read has found rows missing.
	afterGap int64
}

func (s *source) newStream() *stream {
	created := &stream{source: s}
	// An index lookup costs the same however far it leaps.
	created.Loop = pgread.Loop[position, view]{Pool: s.pool, Steps: created, Remedies: remedies, Kind: reads, Span: pgread.NewSpan(maxTx)}
	return created
}

func (*stream) Decode(cursor reader.Cursor) (position, error) { return decodePosition(cursor) }

func (s *stream) Verify(ctx context.Context, db *pgtx.Tx, v view, at position) (batch driver.Batch, readOn bool, err error) {
	if s.filter.ReadsData() && !v.hasPackages {
		return driver.Batch{}, false, errNoPackages
	}
	batch = v.batch(at)
	return batch, batch.State == driver.More, v.verify(ctx, db, at)
}

// Finish says where history begins, which cannot be asked in the snapshot that found rows missing.
func (s *stream) Finish(ctx context.Context, _ driver.Batch, err error) error {
	if missing, is := errors.AsType[*missingRows](err); is {
		_, err = inSnapshot(ctx, s.Pool, func(db *pgtx.Tx) (struct{}, error) { return struct{}{}, missing.explain(ctx, db) })
	}
	return err
}

func (s *stream) Chunk(ctx context.Context, db *pgtx.Tx, v view, at position, maxBytes int) (driver.Batch, error) {
	out := encoder{view: v, matcher: s.matcher, withKeys: s.isTail, at: at, room: maxBytes}
	if t := s.unfinished; t != nil && t.Seq == at.nextTx() && t.Seq == at.tx && t.mark == at.mark {
		s.encode(&out, t)
		if out.room <= 0 || t.Seq >= v.lastTx {
			return out.batch(), nil
		}
	}

	chosen, err := s.choose(ctx, db, v, choice{first: out.at.nextTx(), through: v.lastTx}, s.Rows.Limit(out.room, s.source.options.HistoryRows))
	if err == nil {
		chosen, err = s.fit(ctx, db, chosen, out.room)
	}
	// What follows the last chosen transaction must be asked before the snapshot ends.
	var end position
	endsOnChosen := len(chosen.numbers) > 0 && chosen.numbers[len(chosen.numbers)-1] == chosen.through
	if err == nil && !endsOnChosen {
		end, err = v.afterTx(ctx, db, chosen.through)
	}
	var found layouts
	if err == nil {
		found, err = s.source.findLayouts(ctx, db, v, chosen)
	}
	if err != nil {
		return driver.Batch{}, err
	}
	transactions, err := s.load(ctx, db, v, chosen)
	if err != nil {
		return driver.Batch{}, err
	}

	var scratch []byte
	for _, t := range transactions {
		s.source.undecodable.Add(float64(found.decode(t, &scratch)))
		if err := s.checkDecided(t); err != nil {
			if out.at != at {
				return out.batch(), nil
			}
			return driver.Batch{}, err
		}
		s.encode(&out, t)
		if out.room <= 0 {
			return out.batch(), nil
		}
	}
	if !endsOnChosen {
		out.at = end
	}
	return out.batch(), nil
}

func (s *stream) encode(out *encoder, t *Transaction) {
	out.add(t)
	s.unfinished = nil
	if out.at.events != allEvents {
		s.unfinished = t
	}
}
