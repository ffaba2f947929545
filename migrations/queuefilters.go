package migrations

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// splitFilters turns each queue's requests into a row for each value. Postgres
// could not read their JSON where the database's encoding lacks a character.
func splitFilters(ctx context.Context, tx pgx.Tx) (err error) {
	for id := int64(0); err == nil; {
		id, err = splitNextFilter(ctx, tx, id)
	}
	if !errors.Is(err, pgx.ErrNoRows) {
		return err
	}
	_, err = tx.Exec(ctx, dropRequestsSQL)
	return err
}

const dropRequestsSQL = `
	DO $$
	DECLARE
		last_changes jsonb := (SELECT jsonb_object_agg(id, later_after[cardinality(later_after)]) FROM pgfeed.queues);
	BEGIN
		ALTER TABLE pgfeed.queues DROP request, DROP later_requests, DROP later_after;
		UPDATE pgfeed.queues q SET
			source = split_part(source, '/', 1), is_canonical = false, is_anonymous = name ~ '^[a-z2-7]{26}$' AND idle_ttl > '0',
			filtered_after = coalesce(filtered_after, -1), changed_after = coalesce((last_changes ->> id::text)::bigint, filtered_after, -1),
			-- A filler finds a lost position again, and then also stores where to go on.
			failure = CASE feed_name WHEN '' THEN failure END,
			-- The items get their groups again, and with them the order of their rows.
			grouped_through = CASE WHEN group_by NOT IN ('', 'key') THEN 0 ELSE grouped_through END,
			(filter_values, filter_bytes, removed_bytes) = (
				SELECT count(*) FILTER (WHERE removed_after IS NULL), coalesce(sum(length(value)) FILTER (WHERE removed_after IS NULL), 0),
				       coalesce(sum(length(value)) FILTER (WHERE removed_after IS NOT NULL), 0)
				FROM pgfeed.queue_filters WHERE queue = q.id);
		ALTER TABLE pgfeed.queues ALTER filtered_after SET DEFAULT -1, ALTER filtered_after SET NOT NULL;
	END
	$$`

// notFilters are the other names that a stored request may have.
var notFilters = []string{"cursor", "from", "generation", "after_seq", "after_time", "start_block", "start_checkpoint", "start_after", "irreversible"}

// splitNextFilter converts the queue whose id follows one, and returns its id.
func splitNextFilter(ctx context.Context, tx pgx.Tx, previous int64) (id int64, err error) {
	var (
		stored string
		q      struct {
			Requests []map[string][]string
			// Each request holds after the position of its index.
			After []int64
		}
	)
	err = tx.QueryRow(ctx, `
		SELECT id, json_build_object('requests', array_prepend(request, later_requests), 'after', array_prepend(-1::bigint, later_after))::text
		FROM pgfeed.queues WHERE id > $1 ORDER BY id LIMIT 1`, previous).Scan(&id, &stored)
	if err != nil {
		return 0, err
	}
	if err := json.Unmarshal([]byte(stored), &q); err != nil {
		return 0, fmt.Errorf("the filter of the queue with the id %d: %w", id, err)
	}

	type value struct{ name, text string }
	// held has the index of the request that added each value.
	held := map[value]int{}
	var (
		names, texts        [][]byte
		addedIn, addedAfter []int64
		removedAfter        []*int64
	)
	store := func(v value, until *int64) {
		names, texts, removedAfter = append(names, []byte(v.name)), append(texts, []byte(v.text)), append(removedAfter, until)
		addedIn, addedAfter = append(addedIn, int64(held[v])), append(addedAfter, q.After[held[v]])
	}
	for i, request := range q.Requests {
		next := map[value]int{}
		for name, list := range request {
			for _, text := range list {
				if !slices.Contains(notFilters, name) {
					next[value{name, text}] = i
				}
			}
		}
		for v, since := range held {
			if _, stays := next[v]; stays {
				next[v] = since
			} else {
				store(v, &q.After[i])
			}
		}
		held = next
	}
	for v := range held {
		store(v, nil)
	}
	_, err = tx.Exec(ctx, `
		INSERT INTO pgfeed.queue_filters SELECT $1, name, value, sha256(value), added_in, added_after, removed_after
		FROM unnest($2::bytea[], $3::bytea[], $4::bigint[], $5::bigint[], $6::bigint[]) given (name, value, added_in, added_after, removed_after)`,
		id, names, texts, addedIn, addedAfter, removedAfter)
	return id, err
}
