-- Tells whether rows have kept their keys from one description to another. An integer may have become wider, and text longer.
-- Any other ALTER TYPE that rewrites a key's column may have changed its values, and shows in that it makes the index anew.
CREATE OR REPLACE FUNCTION pgfeed.is_same_key(was jsonb, now jsonb, is_rewritten boolean) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT was -> 'key_numbers' = now -> 'key_numbers' AND bool_and(before = after OR is_wider OR ARRAY[before, after] <@ '{text,character varying}')
           AND (bool_or(is_wider) OR (is_rewritten AND was -> 'key_index' <> now -> 'key_index' AND was -> 'key_version' <> now -> 'key_version') IS NOT TRUE)
    FROM ROWS FROM (jsonb_to_recordset(nullif(was -> 'key', 'null')) AS (type text), jsonb_to_recordset(nullif(now -> 'key', 'null')) AS (type text)) parts (before, after),
         LATERAL (SELECT array_position('{smallint,integer,bigint}', before) < array_position('{smallint,integer,bigint}', after) IS TRUE) widths (is_wider)
$$;
