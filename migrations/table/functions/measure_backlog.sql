-- Returns how many committed changes wait in the inbox, and the oldest one's age in seconds. Above 5,000 it estimates by their ids.
CREATE OR REPLACE FUNCTION pgfeed.measure_backlog() RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    exact CONSTANT integer := 5000;
    place jsonb := (SELECT h.place FROM pgfeed.log_head() h);
    -- As in find_transactions.
    waiting int8multirange := CASE WHEN (place ->> 'run')::bigint = pgfeed.micros(pg_postmaster_start_time()) THEN (place ->> 'unfinished')::int8multirange ELSE '{[0,)}' END
        - coalesce((SELECT range_agg(int8range(running::text::bigint, running::text::bigint, '[]')) FROM pg_snapshot_xip(pg_current_snapshot()) running), '{}');
    oldest record;
BEGIN
    -- A transaction of this run with a later id is open, and may be long.
    IF (place ->> 'run')::bigint = pgfeed.micros(pg_postmaster_start_time()) THEN
        waiting := waiting * multirange(int8range(0, pg_snapshot_xmax(pg_current_snapshot())::text::bigint));
    END IF;
    SELECT count(*) AS count, count(*) FILTER (WHERE is_change) AS changes, min(id) AS id, min(written_at) AS at INTO oldest FROM (
        SELECT i.* FROM unnest(waiting) span, LATERAL (
            SELECT id, written_at, key IS NOT NULL AS is_change FROM pgfeed.inbox
            WHERE xact >= lower(span)::text::xid8 AND xact < coalesce(upper(span), 9223372036854775807)::text::xid8 ORDER BY xact, xact_run, id LIMIT exact) i
        LIMIT exact) first;
    RETURN json_build_object('rows', oldest.count, 'age', greatest(extract(epoch FROM clock_timestamp() - oldest.at), 0), 'changes', CASE WHEN oldest.count < exact THEN oldest.changes ELSE (
        SELECT greatest(exact, max(i.id) - oldest.id + 1) FROM unnest(waiting) span, LATERAL (
            SELECT id FROM pgfeed.inbox WHERE xact >= lower(span)::text::xid8 AND xact < coalesce(upper(span), 9223372036854775807)::text::xid8
            ORDER BY xact DESC, xact_run DESC, id DESC LIMIT 1) i) END);
END
$$;

REVOKE ALL ON FUNCTION pgfeed.measure_backlog FROM PUBLIC;
