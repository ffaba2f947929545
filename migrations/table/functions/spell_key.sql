-- Writes the SQL for the key of a row such as NEW, ($1) or r.
CREATE OR REPLACE FUNCTION pgfeed.spell_key(description jsonb, row_sql text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT 'json_object(ARRAY[' || string_agg(format('%L, concat(%s.%1$I) COLLATE "C"', part ->> 'name', row_sql), ', ' ORDER BY position) || '])'
    FROM jsonb_array_elements(nullif(description -> 'key', 'null')) WITH ORDINALITY key (part, position)
$$;
