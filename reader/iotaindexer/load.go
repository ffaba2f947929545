package iotaindexer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/mr-tron/base58"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// loader joins the rows of the chosen transactions. Each table is asked once,
// because an older indexer has no index to ask it by number.
type loader struct {
	queries  []pgtx.Query
	chosen   choice
	byNumber map[int64]*Transaction
}

// condition returns SQL for the chosen numbers, which takes $1 and $2.
func (c choice) condition() (sql string, arguments []any) {
	if c.dense {
		return " WHERE tx_sequence_number BETWEEN $1 AND $2 ", []any{c.numbers[0], c.numbers[len(c.numbers)-1]}
	}
	return " WHERE tx_sequence_number = ANY ($1) AND tx_sequence_number <= $2 ", []any{c.numbers, c.numbers[len(c.numbers)-1]}
}

// transactionRows is the table as t. If it lacks balance_changes, that name finds the null outside.
const transactionRows = `(SELECT NULL::bytea[] AS balance_changes) absent, LATERAL (
	SELECT tx_sequence_number, checkpoint_sequence_number, transaction_digest, timestamp_ms, transaction_kind,
		raw_transaction, raw_effects, balance_changes, events FROM transactions) t`

// sizesSQL has about what each transaction's messages take: Base64, and an envelope for each.
const sizesSQL = `
	SELECT tx_sequence_number, sum(raw_bytes::bigint * 4 / 3 + 500)::bigint AS bytes FROM (
		SELECT tx_sequence_number, octet_length(raw_transaction) + octet_length(raw_effects)
			+ coalesce(octet_length(array_send(t.balance_changes)), 0) AS raw_bytes FROM ` + transactionRows + ` %[1]s
		UNION ALL
		SELECT tx_sequence_number, octet_length(bcs) + octet_length(event_type) FROM events %[1]s
	) parts GROUP BY 1`

// fit ends a choice with the transaction that brings it to maxBytes.
func (s *stream) fit(ctx context.Context, db *pgtx.Tx, chosen choice, maxBytes int) (choice, error) {
	if len(chosen.numbers) == 0 {
		return chosen, nil
	}
	where, arguments := chosen.condition()
	within := pgtx.WithinBytes("tx_sequence_number, bytes", fmt.Sprintf(sizesSQL, where), "tx_sequence_number "+chosen.direction(), "$3")
	var (
		lowest, highest int64
		bytes           int
	)
	err := db.QueryRow(ctx, `
		SELECT coalesce(min(tx_sequence_number), 0), coalesce(max(tx_sequence_number), 0), coalesce(sum(bytes), 0)::bigint FROM (`+within+`) fitting`,
		append(arguments, maxBytes)...).Scan(&lowest, &highest, &bytes)
	switch {
	case err != nil || bytes < maxBytes:
	case chosen.isBack:
		chosen = chosen.endAt(lowest)
	default:
		chosen = chosen.endAt(highest)
	}
	s.Rows.Observe(len(chosen.numbers), bytes)
	return chosen, err
}

// load returns the chosen transactions whole, or [missingRows]. It ends the snapshot.
func (s *stream) load(ctx context.Context, db *pgtx.Tx, v view, chosen choice) ([]*Transaction, error) {
	if len(chosen.numbers) == 0 {
		return nil, nil
	}
	l := &loader{chosen: chosen, byNumber: make(map[int64]*Transaction, len(chosen.numbers))}
	l.queueTransactions()
	l.queueEvents()
	l.queueSenders()
	var (
		known   filter.Fields
		unknown []string
	)
	for _, field := range keyedFields {
		if s.knows(v, field, chosen.first) {
			known = append(known, field)
		} else if s.isTail {
			unknown = append(unknown, unknownKey(field))
		}
	}
	l.queueKeys(v, known, s.filter)
	if s.isTail && !v.hasPackages {
		unknown = append(unknown, unknownKey(filter.AnyWhere))
	}
	if err := db.Fetch(ctx, l.queries...); err != nil {
		return nil, err
	}

	transactions := make([]*Transaction, len(chosen.numbers))
	for i, number := range slices.Backward(chosen.numbers) {
		t := l.byNumber[number]
		switch {
		case t == nil:
			return nil, &missingRows{v, "transactions", number}
		case t.Sender == "":
			return nil, &missingRows{v, "tx_senders", number}
		case len(t.Events) != t.eventCount:
			return nil, &missingRows{v, "events", number}
		}
		t.unknown = unknown
		if number < v.objects.removedFrom && slices.Contains(known, objects) {
			t.addRemovedKeys()
		}
		transactions[i], t.keys = t, filter.Sorted(t.keys)
	}
	return transactions, nil
}

// queue asks a table for the chosen rows. Their first column is the number.
func (l *loader) queue(selectFrom, orderBy string, targets []any, each func(number int64)) {
	where, arguments := l.chosen.condition()
	var number int64
	l.queries = append(l.queries, pgtx.Query{
		SQL: "SELECT tx_sequence_number, " + selectFrom + where + orderBy, Arguments: arguments,
		Read: func(rows pgx.Rows) error {
			_, err := pgx.ForEachRow(rows, append([]any{&number}, targets...), func() error {
				each(number)
				return nil
			})
			return err
		},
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

func (l *loader) queueTransactions() {
	var (
		row                      Transaction
		digest, checkpointDigest []byte
		millis                   int64
		kind                     int16
	)
	l.queue(`checkpoint_sequence_number, checkpoint_digest, coalesce(epoch, -1), transaction_digest, t.timestamp_ms,
		transaction_kind, raw_transaction, raw_effects, t.balance_changes, cardinality(events)
		FROM `+transactionRows+` LEFT JOIN LATERAL (
			SELECT checkpoint_digest, epoch FROM checkpoints WHERE sequence_number = checkpoint_sequence_number LIMIT 1
		) c ON true`, "",
		[]any{&row.Checkpoint, &checkpointDigest, &row.Epoch, &digest, &millis, &kind, &row.BCS, &row.EffectsBCS, &row.BalanceChangesBCS, &row.eventCount},
		func(number int64) {
			t := row
			t.Seq, t.Digest, t.Time, t.Kind = number, base58.Encode(digest), time.UnixMilli(millis).UTC(), kindName(kind)
			t.CheckpointDigest, t.mark = base58.Encode(checkpointDigest), markOf(checkpointDigest)
			// The effects begin with their version, and then 0 for success.
			t.Succeeded = len(t.EffectsBCS) > 1 && t.EffectsBCS[1] == 0
			t.keys = []string{kinds.Key(t.Kind)}
			if kind != programmableNumber {
				t.keys = append(t.keys, kinds.Key(kindSystem))
			}
			l.byNumber[number] = &t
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
			e.keys = filter.Sorted(eventTypes.AppendKeys(modules.AppendKeys(nil, e.Package, e.Module), pathOf(e.Type)...))
			t.Events = append(t.Events, &e)
		})
}

func (l *loader) queueSenders() {
	var address []byte
	l.queueParts("sender FROM tx_senders", "", []any{&address}, func(t *Transaction) {
		t.Sender = formatAddress(address)
		t.keys = append(t.keys, senders.Key(t.Sender), addresses.Key(t.Sender))
	})
}

// queueKeys takes some of the keyedFields.
func (l *loader) queueKeys(v view, known filter.Fields, f filter.Filter) {
	var (
		address      []byte
		module, name string
	)
	if slices.Contains(known, recipients) || slices.Contains(known, addresses) {
		l.queueParts("recipient FROM tx_recipients", "", []any{&address}, func(t *Transaction) {
			recipient := formatAddress(address)
			t.keys = append(t.keys, recipients.Key(recipient), addresses.Key(recipient))
		})
	}
	if slices.Contains(known, functions) {
		l.queueParts("package, module, func FROM tx_calls_fun", "", []any{&address, &module, &name}, func(t *Transaction) {
			t.keys = functions.AppendKeys(t.keys, formatAddress(address), module, name)
		})
	}
	if !slices.Contains(known, objects) {
		return
	}
	wanted := rawAddresses(f.Values(objects))
	for _, table := range v.tablesOf(objects) {
		l.queueParts("object_id FROM "+table, "", []any{&address}, func(t *Transaction) { t.keys = append(t.keys, objects.Key(formatAddress(address))) })
		// The tables of objects are the largest, and may have no index on the number alone.
		if query := &l.queries[len(l.queries)-1]; f.Has(objects) {
			query.SQL, query.Arguments = query.SQL+" AND object_id = ANY ($3)", append(query.Arguments, wanted)
		}
	}
}
