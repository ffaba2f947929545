package migrations

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/pressly/goose/v3"
)

// inGo returns those of a set's migrations that SQL cannot do.
func inGo(set Set) []*goose.Migration {
	if set != Queues {
		return nil
	}
	return []*goose.Migration{goose.NewGoMigration(4, &goose.GoFunc{RunTx: splitFilters}, &goose.GoFunc{RunTx: dropFilters})}
}

// splitFilters turns each queue's requests into a row for each value. Postgres
// could not read their JSON where the database's encoding lacks a character.
func splitFilters(ctx context.Context, tx *sql.Tx) error {
	schema, err := files.ReadFile("queues/00004_filters.ddl")
	if err == nil {
		_, err = tx.ExecContext(ctx, string(schema))
	}
	for id := int64(0); err == nil; {
		id, err = splitNextFilter(ctx, tx, id)
	}
	if !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		UPDATE pgfeed.queues q SET (filter_values, filter_bytes, removed_bytes) = (
			SELECT count(*) FILTER (WHERE removed_after IS NULL), coalesce(sum(length(value)) FILTER (WHERE removed_after IS NULL), 0),
			       coalesce(sum(length(value)) FILTER (WHERE removed_after IS NOT NULL), 0)
			FROM pgfeed.queue_filters WHERE queue = q.id);
		ALTER TABLE pgfeed.queues DROP request, DROP later_requests, DROP later_after`)
	return err
}

// notFilters are the other names that a stored request may have.
var notFilters = []string{"cursor", "from", "generation", "after_seq", "after_time", "start_block", "start_checkpoint", "start_after", "irreversible"}

// splitNextFilter converts the queue whose id follows one, and returns its id.
func splitNextFilter(ctx context.Context, tx *sql.Tx, previous int64) (id int64, err error) {
	var (
		stored string
		q      struct {
			Requests []map[string][]string
			// Each request holds after the position of its index.
			After []int64
		}
	)
	err = tx.QueryRowContext(ctx, `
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
	_, err = tx.ExecContext(ctx, `
		INSERT INTO pgfeed.queue_filters SELECT $1, name, value, sha256(value), added_in, added_after, removed_after
		FROM unnest($2::bytea[], $3::bytea[], $4::bigint[], $5::bigint[], $6::bigint[]) given (name, value, added_in, added_after, removed_after)`,
		id, names, texts, addedIn, addedAfter, removedAfter)
	return id, err
}

func dropFilters(ctx context.Context, tx *sql.Tx) error {
	// The earlier migration drops the function.
	_, err := tx.ExecContext(ctx, `DROP TABLE pgfeed.queue_filters; CREATE FUNCTION pgfeed.refuse_format_1() RETURNS void LANGUAGE sql AS ''`)
	return err
}
