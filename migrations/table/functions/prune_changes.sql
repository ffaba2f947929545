-- Deletes up to "most" segments that are too old, and returns that number if it should be called again. For a NULL it takes the stored retention.
-- The floor moves first, and over whole transactions. So nobody starts within one, however many calls its segments take.
CREATE OR REPLACE FUNCTION pgfeed.prune_changes(most integer, retain interval) RETURNS integer LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off AS $$
DECLARE
    state pgfeed.log_state;
    last_old record;
    deleted record;
BEGIN
    -- Merging takes this lock too. Appends do not, so none waits for this.
    PERFORM pg_advisory_xact_lock(8099555029236973573);
    SELECT * INTO STRICT state FROM pgfeed.log_state;

    -- The floor stays before notices that no change has followed, so that the cursors of an idle log stay good.
    SELECT last_seq, last_at, step, generation, place INTO last_old FROM pgfeed.changes
    WHERE last_at > state.floor_at AND last_at <= (SELECT clock_timestamp() - coalesce(prune_changes.retain, state.retain, '7 days'))
      AND last_seq > after_seq AND open_tx IS NULL
    ORDER BY last_at DESC, step DESC LIMIT 1;
    IF FOUND THEN
        UPDATE pgfeed.log_state SET (floor, floor_at, step, generation, place) = (last_old.last_seq, last_old.last_at, last_old.step, last_old.generation, last_old.place)
        WHERE only_row RETURNING * INTO state;
    END IF;

    WITH gone AS (
        DELETE FROM pgfeed.changes WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM pgfeed.changes WHERE last_at >= state.pruned_at AND (last_at, step) <= (state.floor_at, state.step) ORDER BY last_at, step LIMIT most))
        RETURNING last_at)
    SELECT count(*) AS count, max(last_at) AS through INTO deleted FROM gone;
    UPDATE pgfeed.log_state SET pruned_at = deleted.through WHERE deleted.count > 0;
    RETURN deleted.count;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.prune_changes FROM PUBLIC;
