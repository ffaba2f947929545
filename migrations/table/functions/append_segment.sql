-- Adds a segment, unless the log has moved on since the server read it. It deletes the rows of the inbox that the segment
-- covers, and notes what it says of tables. The ranges are as for waiting_rows, with the id of each one's last row.
CREATE OR REPLACE FUNCTION pgfeed.append_segment(addition jsonb, ranges bigint[], entries bytea) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    segment pgfeed.changes := jsonb_populate_record(NULL::pgfeed.changes, addition -> 'segment');
    deleted bigint;
    loss record;
BEGIN
    PERFORM pgfeed.lock_log();
    IF NOT EXISTS (SELECT FROM pgfeed.log_head() WHERE (last_at, step) = (segment.after_at, segment.step - 1) AND pgfeed.epoch() = addition ->> 'epoch') THEN
        RETURN false;
    END IF;
    segment.entries := entries;
    INSERT INTO pgfeed.changes SELECT segment.*;

    DELETE FROM pgfeed.inbox USING generate_subscripts(ranges, 1) n
    WHERE xact = ranges[n][1]::text::xid8 AND xact_run = pgfeed.time_of(ranges[n][2]) AND id > ranges[n][3] AND id <= ranges[n][4];
    GET DIAGNOSTICS deleted = ROW_COUNT;
    -- Rows that have come through the slot are not counted.
    IF deleted <> (addition ->> 'rows')::bigint THEN
        RAISE 'the inbox was changed by hand while its rows were being numbered';
    END IF;

    IF segment.place ? 'slot' THEN
        -- No writer tells the other servers.
        PERFORM pg_notify('pgfeed_table', '');
        -- The slot's reader may pass for a standby. It confirms what this has stored, so a real one must have that first.
        IF current_setting('synchronous_standby_names') ~* '\*|pgfeed' THEN
            PERFORM set_config('synchronous_commit', 'on', true);
        END IF;
    END IF;
    IF segment.losses IS NOT NULL THEN
        FOR loss IN SELECT * FROM jsonb_to_recordset(segment.losses) AS (at bigint, "table" text, reason text) LOOP
            UPDATE pgfeed.tracked SET (lost_at, loss_reason) = (pgfeed.time_of(loss.at), loss.reason) WHERE name = loss.table OR loss.table IS NULL;
        END LOOP;
    END IF;
    IF addition ? 'shapes' THEN
        UPDATE pgfeed.tracked SET shapes = value FROM jsonb_each(addition -> 'shapes') WHERE name = key;
    END IF;
    IF addition ? 'partitions' THEN
        PERFORM pgfeed.count_rows(t, origin, added)
        FROM jsonb_to_recordset(addition -> 'partitions') AS p ("table" text, origin oid, added bigint, last_id bigint)
        JOIN pgfeed.tracked t ON t.name = p.table WHERE origin <> t.relation AND last_id > t.baseline_id;
    END IF;
    RETURN true;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.append_segment FROM PUBLIC;
