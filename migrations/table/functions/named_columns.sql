-- Returns the columns that were typed, exactly or as SQL would read them.
CREATE OR REPLACE FUNCTION pgfeed.named_columns(target regclass, typed text[]) RETURNS text[] LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    present text[] := pgfeed.layout_of(target);
    named text[] := '{}';
    wanted text;
BEGIN
    FOREACH wanted IN ARRAY typed LOOP
        IF wanted <> ALL (present) THEN
            wanted := array_to_string(parse_ident(wanted), '.');
        END IF;
        IF wanted <> ALL (present) THEN
            RAISE 'it has no column %; it has %', quote_ident(wanted), array_to_string(present, ', ');
        END IF;
        named := named || wanted;
    END LOOP;
    RETURN named;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.named_columns FROM PUBLIC;
