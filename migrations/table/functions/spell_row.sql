-- Writes the SQL for the logged columns of a row such as ($1) or r. No value makes it fail but by its size.
CREATE OR REPLACE FUNCTION pgfeed.spell_row(description jsonb, row_sql text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN description -> 'keeps_all' = 'true' AND NOT bool_or(part ? 'cast') THEN format('to_json(%s)', CASE row_sql WHEN 'r' THEN 'r.*' ELSE row_sql END)
        ELSE format('(SELECT to_json(kept.*) FROM (SELECT %s) kept)', string_agg(format(
            CASE WHEN part ? 'cast' THEN 'pgfeed.json_or_text(%s.%I, %L) AS %2$I' ELSE '%s.%I' END, row_sql, part ->> 'name', part ->> 'cast'), ', ' ORDER BY position)) END
    FROM jsonb_array_elements(description -> 'columns') WITH ORDINALITY kept (part, position)
$$;
