package iotaindexer

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/params"
	"github.com/pgfeed/pgfeed/reader"
	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

func (s *stream) Locate(ctx context.Context, db *pgtx.Tx, v view) (driver.Batch, error) {
	at, err := s.begin(ctx, db, v)
	if err != nil {
		return driver.Batch{}, err
	}
	// The view was not asked about this position's checkpoint.
	v.own.txes = nil
	batch, _, err := s.Verify(ctx, db, v, at)
	return batch, err
}

func (s *stream) begin(ctx context.Context, db *pgtx.Tx, v view) (position, error) {
	switch s.start.Kind {
	case driver.AfterDigest:
		return v.afterDigest(ctx, db, s.start.Digest)
	case driver.AtPosition:
		return v.before(ctx, db, s.start.Position)
	case driver.Oldest:
		oldest, err := v.oldestCheckpoint(ctx, db)
		if err != nil {
			return position{}, err
		}
		return v.before(ctx, db, oldest)
	}
	return v.tip, nil
}

// before returns the position from which a checkpoint comes first.
func (v view) before(ctx context.Context, db *pgtx.Tx, checkpoint int64) (position, error) {
	if checkpoint > v.tip.checkpoint {
		at := v.tip
		at.floor = checkpoint
		return at, nil
	}
	var (
		firstTx  int64
		previous []byte
	)
	err := db.QueryRow(ctx, `SELECT min_tx_sequence_number, previous_checkpoint_digest FROM checkpoints WHERE sequence_number = $1`,
		checkpoint).Scan(&firstTx, &previous)
	if errors.Is(err, pgx.ErrNoRows) {
		return position{}, v.historyUnavailable(ctx, db)
	}
	return endOf(checkpoint-1, firstTx-1, previous), err
}

// afterDigest returns the position after a transaction and all its events.
func (v view) afterDigest(ctx context.Context, db *pgtx.Tx, digest []byte) (position, error) {
	tx, err := numberOf(ctx, db, digest)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return position{}, params.BadRequest("start_after", "this database has no such transaction: it is unknown, or has been pruned")
	case err != nil:
		return position{}, err
	case tx == nil || *tx > v.tip.tx:
		return position{}, &reader.Error{
			Code: reader.CodeUnavailable, Retry: true,
			Message: "start_after: the transaction is not yet in a checkpoint of this database; try again in a moment",
		}
	}
	return v.afterTx(ctx, db, *tx)
}

func (v view) afterTx(ctx context.Context, db *pgtx.Tx, tx int64) (position, error) {
	at := position{tx: tx, events: allEvents}
	var digest []byte
	err := db.QueryRow(ctx, `
		SELECT checkpoint_sequence_number, checkpoint_digest
		FROM transactions LEFT JOIN checkpoints ON sequence_number = checkpoint_sequence_number
		WHERE tx_sequence_number = $1`, tx).Scan(&at.checkpoint, &digest)
	if errors.Is(err, pgx.ErrNoRows) {
		v.firstTx = max(v.firstTx, tx+1)
		return position{}, v.historyUnavailable(ctx, db)
	}
	at.mark = markOf(digest)
	return at, err
}

// An indexer has one of these tables or both. The second was not always filled
// for old transactions, and its column was renamed.
var digestLookups = []struct{ table, number string }{
	{"tx_digests", "tx_sequence_number"},
	{"tx_global_order", "coalesce(to_jsonb(t) ->> 'tx_sequence_number', to_jsonb(t) ->> 'chk_tx_sequence_number')::bigint"},
}

// numberOf returns nil for a transaction that has run but is in no checkpoint.
func numberOf(ctx context.Context, db *pgtx.Tx, digest []byte) (tx *int64, err error) {
	outcome := error(pgread.Blocked("start_after needs tx_digests or tx_global_order, and neither can be read; grant SELECT on it to pgfeed's role, as `pgfeed grant ROLE` does"))
	for _, lookup := range digestLookups {
		var readable bool
		if err := db.QueryRow(ctx, "SELECT "+pgread.Readable(lookup.table)).Scan(&readable); err != nil {
			return nil, err
		}
		if !readable {
			continue
		}
		outcome = db.QueryRow(ctx, "SELECT "+lookup.number+" FROM "+lookup.table+" t WHERE tx_digest = $1", digest).Scan(&tx)
		if !errors.Is(outcome, pgx.ErrNoRows) {
			break
		}
	}
	return tx, outcome
}
