-- Writes the SQL for the key of a row such as NEW, ($1) or r, as an array of its values' texts.
CREATE OR REPLACE FUNCTION pgfeed.spell_key_values(description jsonb, row_sql text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT 'ARRAY[' || string_agg(format('concat(%s.%I)', row_sql, name), ',' ORDER BY position) || ']'
    FROM unnest(pgfeed.key_names(description)) WITH ORDINALITY key (name, position)
$$;
