-- Finds committed transactions in the inbox, by their ids, and only among those that were unfinished as the last round began.
-- So it never walks over the rows of a transaction that is still open, or over those that have been deleted.
--
-- A search may take several calls. Each gets the last one's result as "search", and "unsearched" is null in the last.
CREATE OR REPLACE FUNCTION pgfeed.find_transactions(search jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    room integer := 1500;
    run timestamptz := pg_postmaster_start_time();
    unfinished int8multirange := search ->> 'unfinished';
    unsearched int8multirange := search ->> 'unsearched';
    is_committing boolean;
    step bigint;
    place jsonb;
    span int8range;
    page record;
    waiting bigint[] := '{}';
BEGIN
    IF unfinished IS NULL THEN
        -- This comes before the snapshot, and so does the place.
        is_committing := pgfeed.is_committing();
        SELECT h.step, CASE WHEN search -> 'is_thorough' IS DISTINCT FROM 'true' THEN h.place END INTO step, place FROM pgfeed.log_head() h;
        SELECT multirange(int8range(pg_snapshot_xmax(taken)::text::bigint, NULL)) + coalesce((
                   SELECT range_agg(int8range(running::text::bigint, running::text::bigint, '[]')) FROM pg_snapshot_xip(taken) running), '{}')
        INTO unfinished FROM pg_current_snapshot() taken;
        -- Rows of another run, as from a backup, may have any id.
        unsearched := CASE WHEN (place ->> 'run')::bigint = pgfeed.micros(run) THEN (place ->> 'unfinished')::int8multirange - unfinished ELSE '{[0,)}' END;
    END IF;

    FOR span IN SELECT unnest(unsearched) LOOP
        -- Going downwards, one probe of the index finds the next transaction and its last row.
        WITH RECURSIVE probed (xact, xact_run, last_id) AS (
            SELECT coalesce(upper(span), 9223372036854775807)::text::xid8, '-infinity'::timestamptz, NULL::bigint
            UNION ALL
            SELECT next.* FROM probed, LATERAL (
                SELECT i.xact, i.xact_run, i.id FROM pgfeed.inbox i
                WHERE i.xact >= lower(span)::text::xid8 AND (i.xact, i.xact_run) < (probed.xact, probed.xact_run)
                ORDER BY i.xact DESC, i.xact_run DESC, i.id DESC LIMIT 1) next
        )
        SELECT count(*) AS count, min(xact) AS lowest,
               array_agg(ARRAY[xact, pgfeed.micros(xact_run), last_id]) FILTER (WHERE NOT (xact_run = run AND unfinished @> xact)) AS committed
        INTO page FROM (SELECT xact::text::bigint, xact_run, last_id FROM probed OFFSET 1 LIMIT greatest(room, 100)) xacts;

        waiting := waiting || page.committed;
        IF page.count >= greatest(room, 100) THEN
            -- The lowest id is searched again, since another run may have had it too.
            unsearched := unsearched - multirange(int8range(page.lowest + 1, upper(span)));
            EXIT;
        END IF;
        unsearched := unsearched - multirange(span);
        room := room - page.count;
        EXIT WHEN room <= 0;
    END LOOP;
    -- The server may read the rows of a few in the same round trip.
    IF cardinality(waiting) BETWEEN 1 AND 3 * 32 AND unsearched = '{}' THEN
        PERFORM set_config('pgfeed.found', waiting[:][1:2]::text, true);
    END IF;
    RETURN json_build_object('step', step, 'run', pgfeed.micros(run), 'unfinished', unfinished, 'unsearched', nullif(unsearched, '{}'), 'found', waiting, 'is_committing', is_committing);
END
$$;

REVOKE ALL ON FUNCTION pgfeed.find_transactions FROM PUBLIC;
