-- Moves a table from the trigger function of format 1 to its own. That takes its lock, so each table has a transaction to itself.
CREATE OR REPLACE FUNCTION pgfeed.upgrade_triggers(table_name text) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    t pgfeed.tracked;
BEGIN
    PERFORM pgfeed.lock_log();
    SELECT * INTO t FROM pgfeed.tracked WHERE name = table_name
    AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = '_pgfeed_capture' AND tgfoid = 'pgfeed.capture'::regproc);
    IF FOUND THEN
        EXECUTE format('LOCK %s%s IN SHARE ROW EXCLUSIVE MODE', CASE WHEN t.ignores_children THEN 'ONLY ' END, t.relation);
        PERFORM pgfeed.inspect(table_name);
        PERFORM pgfeed.attach_triggers(now) FROM pgfeed.tracked now WHERE name = table_name AND problem IS NULL;
    END IF;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.upgrade_triggers FROM PUBLIC;
