-- Returns the names of the key's columns, in order.
CREATE OR REPLACE FUNCTION pgfeed.key_names(description jsonb) RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT part ->> 'name' FROM jsonb_array_elements(nullif(description -> 'key', 'null')) part)
$$;
