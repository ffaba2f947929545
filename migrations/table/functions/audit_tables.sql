-- The audit finds in the catalog what no trigger tells: that rows may have come
-- or gone unlogged, or that columns have changed. It says so through the inbox.
--
-- Inspects those of the tables, or of all for NULL, whose catalog has changed. Only then does it take the log's
-- lock. It returns true if it has something for the sequencer, or has stopped early so as not to hold the lock for long.
CREATE OR REPLACE FUNCTION pgfeed.audit_tables(names text[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    installed text := pgfeed.installation();
    changed text[] := ARRAY(
        SELECT name FROM pgfeed.tracked t WHERE relation IS NOT NULL AND (names IS NULL OR name = ANY (names))
        AND (installation IS DISTINCT FROM installed OR t.catalog_version IS DISTINCT FROM pgfeed.catalog_version(t))
        -- A table whose inspection could not be finished must not keep the others waiting.
        ORDER BY t.catalog_version IS NULL, random());
    deadline timestamptz := clock_timestamp() + '300 ms';
    table_name text;
BEGIN
    IF changed = '{}' THEN
        RETURN false;
    END IF;
    PERFORM pgfeed.lock_log();
    FOREACH table_name IN ARRAY changed LOOP
        IF clock_timestamp() > deadline AND table_name <> changed[1] THEN
            RETURN true;
        END IF;
        PERFORM pgfeed.inspect(table_name);
    END LOOP;
    RETURN EXISTS (SELECT FROM pgfeed.inbox WHERE xact = pg_current_xact_id_if_assigned());
END
$$;

REVOKE ALL ON FUNCTION pgfeed.audit_tables FROM PUBLIC;
