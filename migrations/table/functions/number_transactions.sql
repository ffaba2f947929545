-- Moves up to "most" inbox rows to the log. It goes on in the transaction whose last row is ready_from, after the row ready_after_id.
CREATE OR REPLACE FUNCTION pgfeed.number_transactions(INOUT state pgfeed.log_state, most integer) LANGUAGE plpgsql AS $$
DECLARE
    -- Each row gets two ticks: the first for a notice, and the second for its change.
    tick CONSTANT interval := '1 microsecond';
    began timestamptz := greatest(clock_timestamp(), state.head_at, state.noticed_at);
    was pgfeed.log_state := state;
    part record;
    t pgfeed.tracked;
    notice pgfeed.notices;
    losses text[] := '{}';
    -- The last row's ordinal, its transaction's last id, its own id, and its tx.
    last_row bigint[];
BEGIN
    FOR part IN
        WITH taken AS (
            SELECT *, row_number() OVER so_far AS ordinal, was.head + count(*) FILTER (WHERE is_change) OVER so_far - is_change::int AS after_seq
            FROM (
                SELECT r.last_id, i.* FROM (SELECT * FROM pgfeed.ready WHERE last_id >= was.ready_from ORDER BY last_id LIMIT most) r, LATERAL (
                    SELECT ctid AS address, id, key IS NOT NULL AS is_change FROM pgfeed.inbox
                    WHERE xact = r.xact AND xact_run = r.xact_run AND id > coalesce(CASE r.last_id WHEN was.ready_from THEN was.ready_after_id END, 0)
                    ORDER BY id LIMIT most) i
                LIMIT most) waiting
            WINDOW so_far AS (ORDER BY last_id, id ROWS UNBOUNDED PRECEDING)
        ), deleted AS (
            DELETE FROM pgfeed.inbox i USING (
                SELECT *, coalesce(CASE last_id WHEN was.ready_from THEN was.open_tx END,
                                   first_value(after_seq) OVER (PARTITION BY last_id ORDER BY id ROWS UNBOUNDED PRECEDING) + 1) AS tx
                FROM taken) n
            WHERE i.ctid = n.address
            RETURNING n.last_id, n.ordinal, n.after_seq, n.tx, n.is_change, i.*
        ), logged AS (
            INSERT INTO pgfeed.changes (local_seq, received_at, table_name, op, key, data, tx, written_at, old, context)
            SELECT after_seq + 1, began + 2 * ordinal * tick, table_name, op, key, data, tx, written_at, old, nullif(context, '') FROM deleted WHERE is_change
        )
        -- Usually there is one part for each table or partition. A loss and a new description each make one more.
        SELECT table_name, origin, description, reason, op = 'reset' AS is_loss,
               min(ordinal) AS ordinal, min(after_seq) AS after_seq, min(tx) AS tx, max(id) AS id,
               count(*) FILTER (WHERE op = 'insert') - count(*) FILTER (WHERE op = 'delete') AS added_rows,
               count(*) FILTER (WHERE is_change) AS changes, max(ordinal) FILTER (WHERE is_change) AS last_change,
               max(ARRAY[ordinal, last_id, id, tx]) AS last_row
        FROM deleted GROUP BY 1, 2, 3, 4, 5, CASE WHEN NOT is_change THEN after_seq END ORDER BY min(ordinal)
    LOOP
        last_row := greatest(last_row, part.last_row);
        state.head := state.head + part.changes;
        state.head_at := greatest(state.head_at, began + 2 * part.last_change * tick);
        SELECT * INTO t FROM pgfeed.tracked WHERE name = part.table_name;
        IF part.changes > 0 AND part.origin <> t.relation AND part.id > t.baseline_id THEN
            PERFORM pgfeed.count_rows(t, part.origin, part.added_rows);
        END IF;
        CONTINUE WHEN NOT part.is_loss AND part.description IS NULL AND t.announced_types IS NULL;

        notice := (began + (2 * part.ordinal - 1) * tick, part.after_seq, part.tx, part.table_name, NULL, NULL, NULL, NULL);
        IF NOT part.is_loss THEN
            state := pgfeed.log_schema(state, notice, t, part.description::jsonb, part.reason IS NOT NULL);
        ELSIF concat(part.after_seq, part.table_name) <> ALL (losses) AND NOT pgfeed.is_former_partition(t, part.origin) THEN
            -- Nobody can have read between two losses of one step, so one stands for both.
            losses := losses || concat(part.after_seq, part.table_name);
            notice.reason := coalesce(part.reason, CASE WHEN part.origin IS NULL THEN 'it was reset' ELSE 'TRUNCATE emptied it or a partition' END);
            state := pgfeed.log_loss(state, notice);
        END IF;
    END LOOP;

    IF last_row[3] < last_row[2] THEN
        SELECT last_row[2], last_row[3], last_row[4] INTO state.ready_from, state.ready_after_id, state.open_tx;
        DELETE FROM pgfeed.ready WHERE last_id >= was.ready_from AND last_id < last_row[2];
    ELSE
        -- Without a last row, somebody has emptied the inbox by hand.
        WITH done AS (DELETE FROM pgfeed.ready WHERE last_id >= was.ready_from AND last_id <= coalesce(last_row[2], was.ready_from))
        SELECT min(last_id), NULL, NULL INTO state.ready_from, state.ready_after_id, state.open_tx
        FROM pgfeed.ready WHERE last_id > coalesce(last_row[2], was.ready_from);
    END IF;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.number_transactions FROM PUBLIC;
