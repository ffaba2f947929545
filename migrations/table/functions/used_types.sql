-- Returns the types of some columns, or of all for NULL, and those that they are made of.
CREATE OR REPLACE FUNCTION pgfeed.used_types(target regclass, numbers smallint[]) RETURNS SETOF oid LANGUAGE sql STABLE ROWS 5 AS $$
    SELECT pgfeed.nested_types(ARRAY(
        SELECT atttypid FROM pg_attribute WHERE attrelid = target AND attnum > 0 AND NOT attisdropped AND (numbers IS NULL OR attnum = ANY (numbers))))
$$;

GRANT EXECUTE ON FUNCTION pgfeed.used_types TO PUBLIC;
