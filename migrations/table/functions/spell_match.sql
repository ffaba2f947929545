-- The condition that r was written by this transaction, and has the key whose texts are in an array such as $1.
CREATE OR REPLACE FUNCTION pgfeed.spell_match(description jsonb, values_sql text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT string_agg(format('r.%1$I::%2$s %3$s %4$s[%5$s]::%2$s', name, type, equal, values_sql, position), ' AND ') || ' AND age(r.xmin) <= 0'
    FROM ROWS FROM (jsonb_to_recordset(nullif(description -> 'key', 'null')) AS (name text, type text, equal text)) WITH ORDINALITY key (name, type, equal, position)
$$;
