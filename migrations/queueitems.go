package migrations

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/lib/varint"
)

// fillEventIDs gives the items of formats 1 and 2 the ids that their forwarders would have sent, and their blocks.
func fillEventIDs(ctx context.Context, tx pgx.Tx) error {
	for table, ordinal := range map[string]string{"pgfeed.queue_items": "place", "pgfeed.queue_parked": "id"} {
		if err := fillEventIDsOf(ctx, tx, table, ordinal); err != nil {
			return err
		}
	}
	return nil
}

func fillEventIDsOf(ctx context.Context, tx pgx.Tx, table, ordinal string) error {
	const batch = 2000
	// A condition on event_id, which has no statistics yet, would make each batch read the whole table.
	selectSQL := fmt.Sprintf(`SELECT queue, %[2]s, ctid::text, message FROM %[1]s
		WHERE (queue, %[2]s) > ($1, $2) ORDER BY queue, %[2]s LIMIT %[3]d`, table, ordinal, batch)
	// No item lies past its queue's position, which stands in for a cursor that cannot be read.
	updateSQL := fmt.Sprintf(`UPDATE %s i SET event_id = new.event_id, position = coalesce(block, (SELECT position FROM pgfeed.queues WHERE id = i.queue))
		FROM unnest($1::text[]::tid[], $2::bytea[], $3::bigint[]) new (address, event_id, block)
		WHERE i.ctid = ANY ($1::text[]::tid[]) AND i.ctid = address AND (SELECT i.event_id IS NULL)`, table)

	var queue, last int64
	for more := true; more; {
		var (
			address   string
			message   []byte
			addresses []string
			ids       [][]byte
			blocks    []*int64
		)
		rows, _ := tx.Query(ctx, selectSQL, queue, last) // The rows have any error.
		_, err := pgx.ForEachRow(rows, []any{&queue, &last, &address, &message}, func() error {
			id, block := describeOldItem(message)
			addresses, ids, blocks = append(addresses, address), append(ids, id), append(blocks, block)
			return nil
		})
		if err == nil {
			_, err = tx.Exec(ctx, updateSQL, addresses, ids, blocks)
		}
		if err != nil {
			return err
		}
		more = len(ids) == batch
	}
	_, err := tx.Exec(ctx, "ALTER TABLE "+table+" ALTER event_id SET NOT NULL, ALTER position SET NOT NULL")
	return err
}

// describeOldItem spells an id as format 2 did, without the feed's name. It shares no code with the queues, which may change.
func describeOldItem(message []byte) (eventID []byte, block *int64) {
	members := gjson.ParseBytes(message).Map()
	var text []byte
	for _, name := range []string{
		"type", "block_num", "seq", "checkpoint", "tx_seq", "event_seq", "digest", "table", "op", "key", "generation", "local_seq", "received_at",
	} {
		if value := members[name]; value.Exists() {
			text = fmt.Appendf(text, "%s=%s\n", name, value.Raw)
		}
	}
	place, block := readOldCursor(members["cursor"].Str)
	if !members["seq"].Exists() && !members["tx_seq"].Exists() && !members["generation"].Exists() {
		text = append(text, place...)
	}
	if members["type"].Str == "row" {
		text = append(text, members["data"].Raw...)
	}
	sum := sha256.Sum256(text)
	return sum[:16], block
}

// readOldCursor returns what an id covers of a cursor. One that cannot be read stands for itself, and has no block.
func readOldCursor(text string) (place string, block *int64) {
	const header, checksum = 10, 4
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) < header+checksum {
		return text, nil
	}
	var number, seq, reversible, floor int64
	detail, ok := varint.Scan(raw[header:len(raw)-checksum], &number, &seq, &reversible, &floor)
	if !ok {
		return text, nil
	}
	return fmt.Sprintf("%d %d %d %s", number, (seq-1)&math.MaxInt64, binary.BigEndian.Uint64(raw[2:]), detail), &number
}
