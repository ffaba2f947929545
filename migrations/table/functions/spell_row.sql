-- Writes the SQL for the logged columns of a row such as NEW, ($1) or r.
-- Operators on json would refuse \u0000 and so fail; to_json does not. Joining text needs no subquery, which is slow in a trigger.
CREATE OR REPLACE FUNCTION pgfeed.spell_row(description jsonb, row_sql text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN description -> 'keeps_all' = 'true' THEN format('to_json(%s)', CASE row_sql WHEN 'r' THEN 'r.*' ELSE row_sql END)
        ELSE format('array_to_string(ARRAY[%s, ''}''], '''', ''null'')::json', string_agg(format('%L, to_json(%s.%I)::text',
            CASE position WHEN 1 THEN '{' ELSE ',' END || (part -> 'name')::text || ':', row_sql, part ->> 'name'), ', ' ORDER BY position)) END
    FROM jsonb_array_elements(description -> 'columns') WITH ORDINALITY kept (part, position)
$$;
