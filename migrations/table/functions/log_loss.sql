-- Logs a loss, which begins a generation.
CREATE OR REPLACE FUNCTION pgfeed.log_loss(INOUT state pgfeed.log_state, notice pgfeed.notices) LANGUAGE plpgsql AS $$
BEGIN
    notice.prior_generation := state.generation;
    notice.generation := gen_random_uuid();
    INSERT INTO pgfeed.notices SELECT notice.*;
    UPDATE pgfeed.tracked SET (lost_at, loss_reason) = (notice.received_at, notice.reason) WHERE name = notice.table_name OR notice.table_name IS NULL;
    SELECT notice.generation, notice.received_at, greatest(state.head_at, notice.received_at) INTO state.generation, state.noticed_at, state.head_at;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.log_loss FROM PUBLIC;
