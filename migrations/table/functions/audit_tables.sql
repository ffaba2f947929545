-- The audit finds in the catalog what no trigger tells: that rows may have come
-- or gone unlogged, or that columns have changed. It says so through the inbox.
--
-- Inspects those of the tables in "names", or of all, whose catalog has changed. Only then does it take the log's lock.
-- It returns "has_news" if it has something for the sequencer, or has stopped early so as not to hold the lock for long.
-- After an audit of all that found nothing it also returns a "snapshot" and a "digest". Given those, it looks no further while either holds.
CREATE OR REPLACE FUNCTION pgfeed.audit_tables(request jsonb) RETURNS json LANGUAGE plpgsql
SET plan_cache_mode = auto SET enable_seqscan = on SET enable_bitmapscan = on SET enable_hashjoin = on SET enable_mergejoin = on AS $$
DECLARE
    -- For up to this many tables, a look at each is quicker than one at the whole catalog.
    few CONSTANT integer := 50;
    names text[] := CASE WHEN request ? 'names' THEN ARRAY(SELECT jsonb_array_elements_text(request -> 'names')) END;
    snapshot text := md5(concat(pg_current_snapshot(), pg_postmaster_start_time()));
    digest text;
    installed text;
    changed text[];
    deadline timestamptz;
    table_name text;
BEGIN
    IF snapshot = request ->> 'snapshot' THEN
        RETURN request - 'names';
    END IF;
    IF names IS NULL THEN
        names := ARRAY(SELECT name FROM pgfeed.tracked WHERE is_wanted);
    END IF;
    IF cardinality(names) > few THEN
        digest := pgfeed.catalog_digest();
    END IF;
    IF digest = request ->> 'digest' THEN
        RETURN json_build_object('snapshot', snapshot, 'digest', digest);
    END IF;

    installed := pgfeed.installation();
    changed := ARRAY(
        SELECT name FROM unnest(names) name JOIN pgfeed.tracked t USING (name)
        WHERE is_wanted AND (installation IS DISTINCT FROM installed OR t.catalog_version IS DISTINCT FROM pgfeed.catalog_version(t))
        -- A table whose inspection could not be finished must not keep the others waiting.
        ORDER BY t.catalog_version IS NULL, random());
    IF changed = '{}' THEN
        RETURN CASE WHEN request ? 'names' THEN '{}' ELSE json_build_object('snapshot', snapshot, 'digest', digest) END;
    END IF;

    PERFORM pgfeed.lock_log();
    deadline := clock_timestamp() + '300 ms';
    FOREACH table_name IN ARRAY changed LOOP
        IF clock_timestamp() > deadline THEN
            RETURN '{"has_news": true}';
        END IF;
        PERFORM pgfeed.inspect(table_name);
        PERFORM pgfeed.take_up(table_name);
    END LOOP;
    RETURN json_build_object('has_news', EXISTS (SELECT FROM pgfeed.inbox WHERE xact = pg_current_xact_id_if_assigned()));
END
$$;

REVOKE ALL ON FUNCTION pgfeed.audit_tables FROM PUBLIC;
