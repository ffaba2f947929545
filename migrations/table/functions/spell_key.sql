-- Writes the SQL for the key of a row such as ($1) or r, as an object.
CREATE OR REPLACE FUNCTION pgfeed.spell_key(description jsonb, row_sql text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('json_object(%L::text[], %s COLLATE "C")', pgfeed.key_names(description), pgfeed.spell_key_values(description, row_sql))
$$;
