-- Returns all that a server must know before it reads or appends, or NULL if the log has no state.
CREATE OR REPLACE FUNCTION pgfeed.read_state() RETURNS json LANGUAGE plpgsql STABLE
-- Its callers have different paths, and each change of the path would have it planned again.
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT json_build_object(
        'epoch', pgfeed.epoch(), 'step', h.step, 'place', h.place, 'revision', (SELECT max(revision) FROM pgfeed.tracked),
        'head', json_build_object('seq', last_seq, 'at', pgfeed.micros(last_at), 'generation', h.generation, 'open_tx', open_tx),
        'floor', json_build_object('seq', floor, 'at', pgfeed.micros(floor_at), 'generation', s.generation),
        'born_at', pgfeed.micros(born_at), 'now', pgfeed.micros(clock_timestamp()), 'retain', (extract(epoch FROM retain) * 1000000)::bigint,
        'is_standby', pg_is_in_recovery(), 'encoding', getdatabaseencoding(), 'secret', encode(cursor_secret, 'base64'))
    FROM pgfeed.log_state s, pgfeed.log_head() h);
END
$$;

GRANT EXECUTE ON FUNCTION pgfeed.read_state TO PUBLIC;
