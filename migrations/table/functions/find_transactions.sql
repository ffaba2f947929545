-- Searches the inbox by transaction id, and only for ids that were unfinished as the last round began.
-- So it never walks over the rows of a transaction that is still open, or over those that it has deleted.
CREATE OR REPLACE FUNCTION pgfeed.find_transactions(INOUT state pgfeed.log_state) LANGUAGE plpgsql AS $$
DECLARE
    room integer := 5000;
    is_same_run boolean := state.xact_run IS NOT DISTINCT FROM pg_postmaster_start_time();
    finished_before int8multirange := CASE WHEN is_same_run THEN '{[0,)}' - state.unfinished END;
    span int8range;
    found record;
BEGIN
    IF state.unsearched IS NULL OR NOT is_same_run THEN
        SELECT multirange(int8range(pg_snapshot_xmax(taken)::text::bigint, NULL)) + coalesce((
                   SELECT range_agg(int8range(running::text::bigint, running::text::bigint, '[]'))
                   FROM (SELECT pg_snapshot_xip(taken) UNION ALL SELECT pg_current_xact_id_if_assigned()) xacts (running) WHERE running IS NOT NULL), '{}')
        INTO state.unfinished FROM pg_current_snapshot() taken;
        -- Rows of another run, as from a backup, may have any id.
        state.unsearched := coalesce('{[0,)}' - finished_before - state.unfinished, '{[0,)}');
        state.xact_run := pg_postmaster_start_time();
    END IF;

    FOR span IN SELECT unnest(state.unsearched) LOOP
        -- Going downwards, one probe of the index finds the next transaction and its last row.
        WITH RECURSIVE probed (xact, xact_run, last_id) AS (
            SELECT coalesce(upper(span), 9223372036854775807)::text::xid8, '-infinity'::timestamptz, NULL::bigint
            UNION ALL
            SELECT next.* FROM probed, LATERAL (
                SELECT i.xact, i.xact_run, i.id FROM pgfeed.inbox i
                WHERE i.xact >= lower(span)::text::xid8 AND (i.xact, i.xact_run) < (probed.xact, probed.xact_run)
                ORDER BY i.xact DESC, i.xact_run DESC, i.id DESC LIMIT 1) next
        ), xacts AS (
            SELECT * FROM probed OFFSET 1 LIMIT room
        ), added AS (
            INSERT INTO pgfeed.ready
            SELECT last_id, xact, xact_run FROM xacts WHERE NOT (xact_run = state.xact_run AND state.unfinished @> xact::text::bigint)
            ON CONFLICT DO NOTHING RETURNING last_id
        )
        SELECT count(*) AS count, min(xact::text::bigint) AS lowest, (SELECT min(last_id) FROM added) AS first_id INTO found FROM xacts;

        state.ready_from := least(state.ready_from, found.first_id);
        room := room - found.count;
        IF room = 0 THEN
            -- The lowest id is searched again, since another run may have had it too.
            state.unsearched := state.unsearched - multirange(int8range(found.lowest + 1, upper(span)));
            RETURN;
        END IF;
        state.unsearched := state.unsearched - multirange(span);
    END LOOP;
    state.unsearched := NULL;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.find_transactions FROM PUBLIC;
