-- The sequencer works in rounds. A round first finds the transactions that have committed since
-- the last, and then numbers them in the order of their last inbox rows. That agrees with the
-- order of every row, since a second writer of a row waits for the first one's commit.
-- Either part may take many steps, and all that they need to go on is in log_state.
--
-- Takes one step, and returns true if commits may be waiting after it.
CREATE OR REPLACE FUNCTION pgfeed.take_step(most integer) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET plan_cache_mode = force_generic_plan SET work_mem = '32MB' AS $$
DECLARE
    was pgfeed.log_state;
    state pgfeed.log_state;
BEGIN
    PERFORM pgfeed.lock_log();
    SELECT * INTO STRICT was FROM pgfeed.log_state;
    state := was;
    IF state.unsearched IS NOT NULL OR state.ready_from IS NULL THEN
        state := pgfeed.find_transactions(state);
    END IF;
    IF state.unsearched IS NULL AND state.ready_from IS NOT NULL THEN
        state := pgfeed.number_transactions(state, most);
    ELSIF state.unsearched IS NULL AND NOT was.has_backlog AND was.xact_run = state.xact_run THEN
        -- An idle database is not written to.
        RETURN false;
    END IF;

    -- A round that took several steps is followed by another, for what has committed meanwhile.
    state.has_backlog := num_nonnulls(state.unsearched, state.ready_from, was.unsearched, was.ready_from) > 0;
    UPDATE pgfeed.log_state
    SET (generation, head, head_at, noticed_at, has_backlog, open_tx,
         xact_run, unfinished, unsearched, ready_from, ready_after_id)
      = (state.generation, state.head, state.head_at, state.noticed_at, state.has_backlog,
         state.open_tx, state.xact_run, state.unfinished, state.unsearched, state.ready_from, state.ready_after_id)
    WHERE only_row;
    RETURN state.has_backlog;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.take_step FROM PUBLIC;
