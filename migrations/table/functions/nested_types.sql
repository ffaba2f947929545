-- Returns the given types, and those that they are made of.
CREATE OR REPLACE FUNCTION pgfeed.nested_types(types oid[]) RETURNS SETOF oid LANGUAGE plpgsql STABLE ROWS 5 AS $$
BEGIN
    RETURN QUERY WITH RECURSIVE used (type_id) AS (
        SELECT unnest(types)
        UNION
        SELECT part FROM used, unnest((
            SELECT ARRAY[typbasetype, typelem] || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
                   || CASE WHEN typtype IN ('r', 'm') THEN ARRAY(SELECT rngsubtype FROM pg_range WHERE type_id IN (rngtypid, rngmultitypid)) END
            FROM pg_type WHERE oid = type_id)) part
        WHERE part <> 0
    )
    SELECT type_id FROM used;
END
$$;

GRANT EXECUTE ON FUNCTION pgfeed.nested_types TO PUBLIC;
