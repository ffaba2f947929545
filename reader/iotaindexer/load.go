package iotaindexer

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/mr-tron/base58"

	"github.com/pgfeed/pgfeed/reader/internal/pgread"
)

// loader joins the rows of the chosen transactions. Each table is asked once,
// because an older indexer has no index to ask it by number.
type loader struct {
	pipeline pgx.Batch
	chosen   choice
	byNumber map[int64]*Transaction
	bytes    int
}

// load returns the chosen transactions whole, or an error if a row of theirs is gone.
func (s *stream) load(ctx context.Context, db pgread.Querier, v view, chosen choice) ([]*Transaction, error) {
	if len(chosen.numbers) == 0 {
		return nil, nil
	}
	l := &loader{chosen: chosen, byNumber: make(map[int64]*Transaction, len(chosen.numbers))}
	l.queueTransactions()
	l.queueEvents()
	l.queueKeys(s.needs(recipients), s.needs(functions))
	if err := db.SendBatch(ctx, &l.pipeline).Close(); err != nil {
		return nil, err
	}
	s.sizer.Observe(len(chosen.numbers), l.bytes)

	transactions := make([]*Transaction, len(chosen.numbers))
	for i, number := range slices.Backward(chosen.numbers) {
		t := l.byNumber[number]
		if t == nil || t.Sender == "" || len(t.Events) != t.eventCount {
			return nil, v.lost(ctx, db, number)
		}
		transactions[i], t.keys = t, sortedKeys(t.keys)
	}
	return transactions, nil
}

// queue asks a table for the chosen rows. Their first column is the number.
func (l *loader) queue(selectFrom, orderBy string, targets []any, each func(number int64)) {
	numbers := l.chosen.numbers
	where, arguments := " WHERE tx_sequence_number BETWEEN $1 AND $2 ", []any{numbers[0], numbers[len(numbers)-1]}
	if !l.chosen.dense {
		where, arguments = " WHERE tx_sequence_number = ANY ($1) ", []any{numbers}
	}
	var number int64
	l.pipeline.Queue("SELECT tx_sequence_number, "+selectFrom+where+orderBy, arguments...).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, append([]any{&number}, targets...), func() error {
			each(number)
			return nil
		})
		return err
	})
}

// queueParts is queue for the rows that belong to a transaction.
func (l *loader) queueParts(selectFrom, orderBy string, targets []any, each func(*Transaction)) {
	l.queue(selectFrom, orderBy, targets, func(number int64) {
		if t := l.byNumber[number]; t != nil {
			each(t)
		}
	})
}

// Base64 and the envelope make a message about this much larger than its row.
func messageBytes(rawBytes int) int { return rawBytes*4/3 + 400 }

func (l *loader) queueTransactions() {
	var (
		row                      Transaction
		digest, checkpointDigest []byte
		millis                   int64
		kind                     int16
	)
	l.queue(`checkpoint_sequence_number, checkpoint_digest, coalesce(epoch, -1), transaction_digest, t.timestamp_ms,
		transaction_kind, raw_transaction, raw_effects, cardinality(events)
		FROM transactions t LEFT JOIN LATERAL (
			SELECT checkpoint_digest, epoch FROM checkpoints WHERE sequence_number = checkpoint_sequence_number LIMIT 1
		) c ON true`, "",
		[]any{&row.Checkpoint, &checkpointDigest, &row.Epoch, &digest, &millis, &kind, &row.BCS, &row.EffectsBCS, &row.eventCount},
		func(number int64) {
			t := row
			t.Seq, t.Digest, t.Time, t.Kind = number, base58.Encode(digest), time.UnixMilli(millis).UTC(), kindName(kind)
			t.CheckpointDigest, t.mark = base58.Encode(checkpointDigest), markOf(checkpointDigest)
			// The effects begin with their version, and then 0 for success.
			t.Succeeded = len(t.EffectsBCS) > 1 && t.EffectsBCS[1] == 0
			if t.keys = []string{kinds.key(t.Kind)}; kind != programmableNumber {
				t.keys = append(t.keys, kinds.key(kindSystem))
			}
			l.byNumber[number] = &t
			l.bytes += messageBytes(len(t.BCS) + len(t.EffectsBCS))
		})
}

func (l *loader) queueEvents() {
	var (
		row            Event
		sender, called []byte
	)
	l.queueParts("event_sequence_number, senders[1], package, module, event_type, bcs FROM events", "ORDER BY 1, 2",
		[]any{&row.Seq, &sender, &called, &row.Module, &row.Type, &row.BCS},
		func(t *Transaction) {
			e := row
			e.Transaction, e.Sender, e.Package = t, formatAddress(sender), formatAddress(called)
			e.keys = sortedKeys(eventTypes.appendPathKeys(modules.appendPathKeys(nil, e.Package+"::"+e.Module), e.Type))
			t.Events = append(t.Events, &e)
			l.bytes += messageBytes(len(e.BCS) + len(e.Type))
		})
}

func (l *loader) queueKeys(withRecipients, withFunctions bool) {
	var (
		address []byte
		name    string
	)
	l.queueParts("sender FROM tx_senders", "", []any{&address}, func(t *Transaction) {
		t.Sender = formatAddress(address)
		t.keys = append(t.keys, senders.key(t.Sender))
	})
	if withRecipients {
		l.queueParts("recipient FROM tx_recipients", "", []any{&address}, func(t *Transaction) {
			t.keys = append(t.keys, recipients.key(formatAddress(address)))
		})
	}
	if withFunctions {
		l.queueParts("package, module || '::' || func FROM tx_calls_fun", "", []any{&address, &name}, func(t *Transaction) {
			t.keys = functions.appendPathKeys(t.keys, formatAddress(address)+"::"+name)
		})
	}
}

func sortedKeys(keys []string) []string {
	slices.Sort(keys)
	return slices.Compact(keys)
}
