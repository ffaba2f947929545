-- Returns the numbers of the named columns, in order.
CREATE OR REPLACE FUNCTION pgfeed.column_numbers(target regclass, names text[]) RETURNS smallint[] LANGUAGE sql STABLE STRICT AS $$
    SELECT ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = target AND attname = ANY (names) AND attnum > 0 ORDER BY attnum)
$$;
