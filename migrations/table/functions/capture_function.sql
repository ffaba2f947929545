-- Names a table's own trigger function.
CREATE OR REPLACE FUNCTION pgfeed.capture_function(table_name text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT 'pgfeed.capture_' || left(encode(sha256(convert_to(table_name, 'UTF8')), 'hex'), 32)
$$;
