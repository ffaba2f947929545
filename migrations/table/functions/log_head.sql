-- Returns the end of the log. No row is updated to move it, so finding it takes as long under an old snapshot as without one.
CREATE OR REPLACE FUNCTION pgfeed.log_head() RETURNS TABLE (last_seq bigint, last_at timestamptz, step bigint, generation text, open_tx bigint, place jsonb)
LANGUAGE sql STABLE AS $$
    SELECT head.* FROM pgfeed.log_state s, LATERAL (
        (SELECT last_seq, last_at, c.step, c.generation, open_tx, c.place FROM pgfeed.changes c WHERE last_at >= floor_at ORDER BY last_at DESC, c.step DESC LIMIT 1)
        UNION ALL
        SELECT floor, floor_at, s.step, s.generation, NULL, s.place
        LIMIT 1) head
$$;

GRANT EXECUTE ON FUNCTION pgfeed.log_head TO PUBLIC;
