-- Takes a table's triggers away, which is a loss of it.
CREATE OR REPLACE FUNCTION pgfeed.untrack(table_name text) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    leftover record;
BEGIN
    PERFORM pgfeed.lock_log();
    -- Going by the first argument also finds partitions that were detached.
    FOR leftover IN
        SELECT tgname, tgrelid::regclass FROM pg_trigger
        WHERE tgname IN ('_pgfeed_capture', '_pgfeed_truncate') AND tgparentid = 0
          AND position(convert_to(table_name, getdatabaseencoding()) || decode('00', 'hex') IN tgargs) = 1
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', leftover.tgname, leftover.tgrelid);
    END LOOP;
    PERFORM pgfeed.forget(name, 'it was untracked', NULL) FROM pgfeed.tracked WHERE name = table_name AND relation IS NOT NULL;
    UPDATE pgfeed.tracked SET (columns, key_names, is_wanted, problem, refusal) = (NULL, NULL, false, NULL, NULL) WHERE name = table_name;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.untrack FROM PUBLIC;
