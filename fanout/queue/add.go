package queue

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/driver"
	"github.com/pgfeed/pgfeed/reader"
)

// fit returns the items that there is room for, and the last message that they cover.
func (f *filler) fit(events []*driver.Event) (items []*driver.Event, end *driver.Event) {
	for _, event := range events {
		if f.plan.takes(event) {
			if int64(len(items)) == f.room {
				break
			}
			items = append(items, event)
		}
		end = event
	}
	return items, end
}

// addSQL stores the items in the statement that moves the cursor over them. While
// earlier ones wait for their groups, these wait too, and are not blocked here.
var addSQL = `
	WITH q AS (
		UPDATE pgfeed.queues SET cursor = $6, position = $7, added = added + $8, last_place = last_place + $8,
		       grouped_through = CASE WHEN grouped_through = last_place AND group_by <> '' THEN last_place + $8 ELSE grouped_through END
		WHERE ` + unchangedFilterSQL + ` AND filtered_after = $4 AND cursor = $5
		RETURNING id, cursor, added, last_place, max_depth, group_by <> '' AND grouped_through = last_place AS is_grouped
	), leading_items AS (
		SELECT min(n) AS n FROM unnest($11::bytea[]) WITH ORDINALITY new (group_key, n) WHERE (SELECT is_grouped FROM q)
		GROUP BY group_key HAVING ` + firstInGroupSQL("new.group_key") + ` IS NULL
	), stored AS (
		INSERT INTO pgfeed.queue_items (queue, place, id, added_at, message, event_id, position, group_key, row_key, waits_for, is_scheduled, leased_until)
		SELECT id, last_place - $8 + n, added - $8 + n, now(), message, event_id, position, CASE WHEN is_grouped THEN group_key END, CASE WHEN is_grouped THEN row_key END,
		       waits_for, ` + addedStateSQL + `
		FROM q, unnest($9::bytea[], $10::bytea[], $11::bytea[], $12::bytea[], $13::bytea[], $14::boolean[], $15::bigint[], $16::bigint[])
		        WITH ORDINALITY new (message, event_id, ` + orderColumns + `, position, n),
		     LATERAL (SELECT CASE WHEN is_grouped THEN ` + waitsForSQL("last_place - $8 + new.follows", "last_place") + ` END AS waits_for OFFSET 0) w,
		     LATERAL (SELECT n IN (SELECT n FROM leading_items) AND waits_for IS NULL AS leads) l
	)
	SELECT cursor, ` + roomSQL + ` FROM q`

func (f *filler) add(ctx context.Context, items []*driver.Event, order itemOrder, end reader.Cursor) error {
	var filterRevision *int64
	if f.plan.until == nil {
		filterRevision = &f.plan.filterRevision
	}
	messages, eventIDs, positions := make([][]byte, len(items)), make([][]byte, len(items)), make([]int64, len(items))
	for i, item := range items {
		messages[i], eventIDs[i], positions[i] = item.JSON, eventID(f.db.feed, f.source.hub.Source(), item), item.Cursor.Block
	}
	arguments := append([]any{
		f.queue, f.plan.revision, filterRevision, f.plan.filteredAfter, f.cursor, end.String(), end.WholeBlock(), len(messages), messages, eventIDs,
	}, append(order.columns(), positions)...)
	f.cursor = ""
	f.adding.Begin()
	err := f.db.transact(ctx, func(tx *pgx.Batch) {
		if f.plan.groupBy != "" && len(messages) > 0 {
			tx.Queue(lockGroupsSQL, f.queue)
		}
		tx.Queue(addSQL, arguments...).Query(scanInto(&f.cursor, &f.room))
		if len(messages) > 0 {
			tx.Queue(announceSQL)
		}
	})
	f.adding.End(err)
	if err != nil {
		return err
	}
	if f.cursor == "" {
		f.filling.End(nil)
		return errOvertaken
	}
	f.at = end
	if len(messages) > 0 {
		f.metrics.added.Add(float64(len(messages)))
		f.onAdded(f.queue)
	}
	return nil
}
