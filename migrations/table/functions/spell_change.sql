-- Writes the rows and the keys of a trigger's pgfeed.captured, or NULL for a table that needs capture_row.
-- It spells rows as spell_row does, but without a subquery, which is slow in a trigger. So it may fail, as over JSON that nests very deep.
CREATE OR REPLACE FUNCTION pgfeed.spell_change(description jsonb) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('%s,%s,%s', string_agg(row_sql, ',' ORDER BY side DESC),
                  pgfeed.spell_key_values(description, 'OLD'), pgfeed.spell_key_values(description, 'NEW'))
    FROM unnest('{OLD,NEW}'::text[]) side, LATERAL (
        SELECT CASE WHEN description -> 'keeps_all' = 'true' AND bool_or(part ->> 'cast' = 'geometry') IS NOT TRUE THEN format('to_json(%s)', side)
            ELSE format('CASE WHEN %s.ctid IS NOT NULL THEN array_to_string(ARRAY[%s,''}''],'''',''null'')::json END', side, string_agg(format(
                CASE part ->> 'cast' WHEN 'geometry' THEN '%L,pgfeed.json_or_text(%s.%I,''geometry'')::text' ELSE '%L,to_json(%s.%I)::text' END,
                CASE position WHEN 1 THEN '{' ELSE ',' END || (part -> 'name')::text || ':', side, part ->> 'name'), ',' ORDER BY position)) END
        FROM jsonb_array_elements(description -> 'columns') WITH ORDINALITY kept (part, position)) spelled (row_sql)
    HAVING description ->> 'key' IS NOT NULL AND description -> 'has_virtual' = 'false'
$$;
