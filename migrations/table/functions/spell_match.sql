-- The condition that r has the row's key, and was written by this transaction.
CREATE OR REPLACE FUNCTION pgfeed.spell_match(description jsonb, row_sql text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT string_agg(format('r.%1$I::%2$s %3$s %4$s.%1$I::%2$s', name, type, equal, row_sql), ' AND ') || ' AND age(r.xmin) <= 0'
    FROM jsonb_to_recordset(nullif(description -> 'key', 'null')) key (name text, type text, equal text)
$$;
