-- Returns the names of a table's columns, in order.
CREATE OR REPLACE FUNCTION pgfeed.layout_of(target regclass) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = target AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
$$;
