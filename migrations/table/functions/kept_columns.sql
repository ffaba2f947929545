-- Returns the columns to keep: those named, exactly or as SQL would read them, and the key's.
CREATE OR REPLACE FUNCTION pgfeed.kept_columns(target regclass, typed text[]) RETURNS text[] LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    present text[] := ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = target AND attnum > 0 AND NOT attisdropped ORDER BY attnum);
    kept text[] := ARRAY(SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
                         WHERE conrelid = target AND contype = 'p');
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

REVOKE ALL ON FUNCTION pgfeed.kept_columns FROM PUBLIC;
