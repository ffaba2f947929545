-- +goose Up

-- +goose StatementBegin
CREATE FUNCTION pgfeed.untrack(table_name text) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    leftover record;
BEGIN
    PERFORM pgfeed.lock_log();
    -- Going by the first argument also finds partitions that were detached.
    FOR leftover IN
        SELECT tgname, tgrelid::regclass FROM pg_trigger
        WHERE tgfoid = 'pgfeed.capture'::regproc AND tgparentid = 0
          AND position(convert_to(table_name, getdatabaseencoding()) || '\x00'::bytea IN tgargs) = 1
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', leftover.tgname, leftover.tgrelid);
    END LOOP;
    UPDATE pgfeed.tracked SET (relation, problem) = (NULL, NULL) WHERE name = table_name;
    INSERT INTO pgfeed.inbox (op) VALUES ('reset');
END
$$;
-- +goose StatementEnd

-- Returns the columns to keep: those named, exactly or as SQL would read them, and the key's.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.kept_columns(target regclass, typed text[]) RETURNS text[] LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    present text[] := ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = target AND attnum > 0 AND NOT attisdropped ORDER BY attnum);
    kept text[] := ARRAY(SELECT name FROM pgfeed.key_columns WHERE relation = target);
    wanted text;
BEGIN
    FOREACH wanted IN ARRAY typed LOOP
        IF wanted <> ALL (present) THEN
            wanted := array_to_string(parse_ident(wanted), '.');
        END IF;
        IF wanted <> ALL (present) THEN
            RAISE 'it has no column %; it has %', quote_ident(wanted), array_to_string(present, ', ');
        END IF;
        kept := kept || wanted;
    END LOOP;
    RETURN ARRAY(SELECT DISTINCT unnest(kept) ORDER BY 1);
END
$$;
-- +goose StatementEnd

-- Returns the table's name in the log. It changes nothing if the table is tracked as asked.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.track(target regclass, typed_columns text[]) RETURNS text LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    class pg_class := (SELECT c FROM pg_class c WHERE oid = target);
    table_name text := format('%s.%I', class.relnamespace::regnamespace, class.relname);
    kept text[] := pgfeed.kept_columns(target, typed_columns);
    found_problem text;
BEGIN
    IF class.relkind NOT IN ('r', 'p') OR class.relnamespace::regnamespace::text IN ('pgfeed', 'pg_catalog') THEN
        RAISE 'it is not a table of yours';
    ELSIF class.relispartition THEN
        RAISE 'it is a partition; track %', pg_partition_root(target);
    END IF;
    PERFORM pgfeed.lock_log();
    PERFORM pgfeed.audit();
    IF EXISTS (SELECT FROM pgfeed.tracked t JOIN pgfeed.inspected i USING (name)
               WHERE name = table_name AND relation = target AND columns IS NOT DISTINCT FROM kept AND i.problem IS NULL AND NOT i.mendable) THEN
        RETURN table_name;
    END IF;

    PERFORM pgfeed.untrack(name) FROM pgfeed.tracked WHERE name = table_name OR relation = target;
    DELETE FROM pgfeed.tracked WHERE name = table_name;
    INSERT INTO pgfeed.tracked (name, relation, columns) VALUES (table_name, target, kept);
    -- Triggers fire in the order of their names, and this one should come early.
    EXECUTE format('CREATE TRIGGER _pgfeed_capture AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW EXECUTE FUNCTION pgfeed.capture(%s)',
                   target, (SELECT string_agg(quote_literal(argument), ', ') FROM unnest(table_name || kept) argument));
    PERFORM pgfeed.arm(table_name);

    UPDATE pgfeed.tracked t SET (shape, wear, home) = (i.shape, i.wear, i.home)
    FROM pgfeed.inspected i WHERE i.name = table_name AND t.name = i.name RETURNING i.problem INTO found_problem;
    IF found_problem IS NOT NULL THEN
        RAISE '%', found_problem;
    END IF;
    -- This fails if the functions' owner may not read every row, or cannot compare the key.
    PERFORM pgfeed.snapshot(table_name, '{}', 0);
    RETURN table_name;
END
$$;
-- +goose StatementEnd

REVOKE ALL ON FUNCTION pgfeed.untrack, pgfeed.kept_columns, pgfeed.track FROM PUBLIC;

-- +goose Down

DROP FUNCTION pgfeed.track, pgfeed.kept_columns, pgfeed.untrack;
