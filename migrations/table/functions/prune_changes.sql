-- Deletes up to "most" changes that are too old, and returns that number if it should be called again.
-- The floor moves first, and over whole transactions. So nobody starts within one, however many calls its rows take.
CREATE OR REPLACE FUNCTION pgfeed.prune_changes(most integer, retain interval) RETURNS integer LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off AS $$
DECLARE
    state pgfeed.log_state;
    last_old bigint := (SELECT local_seq FROM pgfeed.changes WHERE received_at <= (SELECT clock_timestamp() - retain) ORDER BY received_at DESC LIMIT 1);
    -- Rows that were put into the inbox by hand, as from a backup of it alone, may lie where no round searches.
    has_strays boolean := EXISTS (
        SELECT FROM pgfeed.inbox WHERE (SELECT ready_from IS NULL AND unsearched IS NULL FROM pgfeed.log_state)
        AND xact < (SELECT lower(unfinished)::text::xid8 FROM pgfeed.log_state));
    deleted integer;
BEGIN
    PERFORM pgfeed.lock_log();
    UPDATE pgfeed.log_state SET xact_run = NULL WHERE has_strays;
    SELECT * INTO STRICT state FROM pgfeed.log_state;
    last_old := least(last_old, CASE WHEN last_old = state.head THEN state.open_tx ELSE (SELECT tx FROM pgfeed.changes WHERE local_seq = last_old + 1) END - 1);
    IF last_old > state.floor THEN
        UPDATE pgfeed.log_state SET (floor, floor_at) = (local_seq, received_at)
        FROM pgfeed.changes WHERE only_row AND local_seq = last_old RETURNING floor, floor_at INTO state.floor, state.floor_at;
    END IF;

    DELETE FROM pgfeed.notices
    WHERE received_at = ANY (ARRAY(SELECT received_at FROM pgfeed.notices WHERE received_at < state.floor_at ORDER BY received_at LIMIT most));
    DELETE FROM pgfeed.changes
    WHERE local_seq = ANY (ARRAY(SELECT local_seq FROM pgfeed.changes WHERE local_seq <= state.floor ORDER BY local_seq LIMIT most));
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN deleted;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.prune_changes FROM PUBLIC;
