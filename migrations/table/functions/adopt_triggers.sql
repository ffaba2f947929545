-- A dump of the schema alone has the triggers, and not the rows of "tracked". This makes those again, with the columns that each trigger keeps.
CREATE OR REPLACE FUNCTION pgfeed.adopt_triggers() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    literal CONSTANT text := $re$ *(NULL|E?'(?:[^']|'')*')$re$;
    own record;
    arguments text[];
    source text;
    lists text[];
    t pgfeed.tracked;
BEGIN
    FOR own IN
        SELECT tgrelid, tgargs, prosrc, proname FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
        WHERE tgname = '_pgfeed_capture' AND tgparentid = 0 AND pronamespace = 'pgfeed'::regnamespace AND NOT EXISTS (SELECT FROM pgfeed.tracked WHERE relation = tgrelid)
    LOOP
        arguments := pgfeed.trigger_arguments(own.tgargs);
        IF own.proname = 'capture' THEN
            -- Format 1 has the columns as the trigger's arguments.
            SELECT nullif(arguments[2:], '{}'), NULL, NULL INTO t.columns, t.layout, t.key_names;
        ELSE
            -- Format 2 has this call in the trigger function itself, and no key.
            source := coalesce((SELECT prosrc FROM pg_proc WHERE pronamespace = 'pgfeed'::regnamespace AND proname = own.proname || '_row'), own.prosrc);
            lists := regexp_match(source, 'capture_row\(' || literal || ', pgfeed\.describe_once\([^)]*\),' || literal || ',' || literal);
            EXECUTE format('SELECT %s::text[], %s::text[], %s::text[]', lists[2], lists[3], coalesce((regexp_match(source, 'old_place,' || literal || '\);'))[1], 'NULL'))
                INTO t.columns, t.layout, t.key_names;
        END IF;
        INSERT INTO pgfeed.tracked (name, relation, is_wanted, columns, layout, key_names, lc_monetary)
        VALUES (arguments[1], own.tgrelid, true, t.columns, t.layout, t.key_names, current_setting('lc_monetary')) ON CONFLICT DO NOTHING;
        -- Such a dump has no slot either, so a table that was in the WAL is logged only once it has its trigger back.
        PERFORM pgfeed.leave_wal(arguments[1]);
    END LOOP;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.adopt_triggers FROM PUBLIC;
