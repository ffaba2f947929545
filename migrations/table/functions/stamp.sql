-- Returns what check_once needs of a description, or NULL for a table that needs capture_row. That is its table_version, a digest
-- of the SQL that is written for it, and one of all of it. Then come the condition of spell_match and the names of the key.
CREATE OR REPLACE FUNCTION pgfeed.stamp(description jsonb) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY[description ->> 'table_version', md5(concat(spelled, description -> 'settings')), md5((description - 'table_version')::text),
                 pgfeed.spell_match(description, '$1')] || pgfeed.key_names(description)
    FROM pgfeed.spell_change(description) spelled WHERE spelled IS NOT NULL
$$;
