-- Returns where the log stands in the WAL, or NULL while triggers are the capture. The type store.Slot describes it.
CREATE OR REPLACE FUNCTION pgfeed.slot_place() RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT place -> 'slot' FROM pgfeed.log_head()
$$;

GRANT EXECUTE ON FUNCTION pgfeed.slot_place TO PUBLIC;
