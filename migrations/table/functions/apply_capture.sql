-- Gives a table the capture that it should have, and waits for its locks.
CREATE OR REPLACE FUNCTION pgfeed.apply_capture(tracked_name text) RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    PERFORM pgfeed.lock_log();
    PERFORM pgfeed.inspect(tracked_name);
    PERFORM pgfeed.switch_table(t, true) FROM pgfeed.tracked t WHERE name = tracked_name;
    PERFORM pgfeed.inspect(name) FROM pgfeed.tracked t WHERE name = tracked_name AND catalog_version IS DISTINCT FROM pgfeed.catalog_version(t);
    RETURN tracked_name;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.apply_capture FROM PUBLIC;
