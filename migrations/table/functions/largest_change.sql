-- The most bytes that a change's rows may have together. At twice that, Postgres could not store them, and the writer would fail.
CREATE OR REPLACE FUNCTION pgfeed.largest_change() RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT 512::bigint << 20
$$;
