-- Returns the numbers of the named columns, in the order of the names.
CREATE OR REPLACE FUNCTION pgfeed.column_numbers(target regclass, names text[]) RETURNS smallint[] LANGUAGE sql STABLE STRICT AS $$
    SELECT ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = target AND attname = ANY (names) AND attnum > 0 ORDER BY array_position(names, attname::text COLLATE "default"))
$$;
