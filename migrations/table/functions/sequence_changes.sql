-- Does for a server all that its role may not do by itself, so that one grant covers it.
-- "read" and "spell" return the rows of waiting_rows and spell_values. Every other action returns one row, of its own result and the log's state after it.
CREATE OR REPLACE FUNCTION pgfeed.sequence_changes(action text, arguments jsonb DEFAULT '{}', ranges bigint[] DEFAULT '{}', entries bytea DEFAULT NULL)
RETURNS SETOF record LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_memoize = off AS $$
DECLARE
    most integer := arguments -> 'most';
    budget integer := arguments -> 'budget';
    result json;
    is_known boolean;
BEGIN
    IF arguments ? 'awaits' THEN
        PERFORM pgfeed.await_commits((arguments ->> 'awaits')::bigint[]);
    END IF;
    IF action = 'read' THEN
        RETURN QUERY SELECT * FROM pgfeed.waiting_rows(ranges, most, budget);
        RETURN;
    ELSIF action = 'spell' THEN
        RETURN QUERY SELECT * FROM pgfeed.spell_values(arguments ->> 'table', arguments ->> 'version', convert_from(entries, getdatabaseencoding())::json);
        RETURN;
    ELSIF action = 'probe' THEN
        result := pgfeed.probe_slot((arguments ->> 'fence_after')::numeric);
    ELSIF action = 'measure' THEN
        result := pgfeed.measure_backlog();
    ELSIF action = 'audit_state' THEN
        result := pgfeed.audit_state(arguments);
    ELSIF pg_is_in_recovery() THEN
        result := NULL;
    ELSIF action = 'find' THEN
        result := pgfeed.find_transactions(arguments);
    ELSIF action = 'append' THEN
        result := to_json(pgfeed.append_segment(arguments, ranges, entries));
        -- The server knows the state after a plain append, and subscribers are waiting.
        is_known := result::text = 'true' AND arguments -> 'is_plain' = 'true';
    ELSIF action = 'hush' THEN
        PERFORM pgfeed.hush((arguments ->> 'millis')::integer);
    ELSIF action = 'merge' THEN
        result := to_json(pgfeed.merge_segments(arguments, entries));
    ELSIF action = 'audit' THEN
        result := pgfeed.audit_tables(arguments);
    ELSIF action = 'publish' THEN
        PERFORM pgfeed.publish();
    ELSIF action = 'wal_tables' THEN
        result := pgfeed.wal_tables();
    ELSIF action = 'members' THEN
        result := pgfeed.describe_members((arguments ->> 'members')::oid[]::regclass[]);
    ELSIF action = 'retain' THEN
        UPDATE pgfeed.log_state SET retain = (arguments ->> 'micros')::bigint * interval '1 microsecond' WHERE only_row;
    ELSE
        RAISE '% is not an action', action;
    END IF;
    RETURN QUERY SELECT result, CASE WHEN is_known IS NOT TRUE THEN pgfeed.read_state() END;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.sequence_changes FROM PUBLIC;
