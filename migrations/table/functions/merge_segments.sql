-- Puts one segment in the place of several, unless another server has merged or pruned one of them.
CREATE OR REPLACE FUNCTION pgfeed.merge_segments(merger jsonb, entries bytea) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    segment pgfeed.changes := jsonb_populate_record(NULL::pgfeed.changes, merger -> 'segment');
    first_at timestamptz := merger ->> 'first_at';
    first_step bigint := merger ->> 'first_step';
BEGIN
    PERFORM pg_advisory_xact_lock(8099555029236973573); -- See prune_changes.
    UPDATE pgfeed.log_state SET (merged_at, merged_step) = (segment.last_at, segment.step)
    WHERE greatest(merged_step, step) < first_step AND pgfeed.epoch() = merger ->> 'epoch';
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    DELETE FROM pgfeed.changes WHERE (last_at, step) >= (first_at, first_step) AND (last_at, step) <= (segment.last_at, segment.step);
    segment.entries := entries;
    INSERT INTO pgfeed.changes SELECT segment.*;
    RETURN true;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.merge_segments FROM PUBLIC;
