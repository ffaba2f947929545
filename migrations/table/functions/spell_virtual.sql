-- A query of one row with its logged columns. A trigger's own row lacks the values of those that are virtual.
-- The columns come from the description, since an old snapshot of the catalog may have one that is dropped.
CREATE OR REPLACE FUNCTION pgfeed.spell_virtual(target regclass, description jsonb, row_sql text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('SELECT %s FROM (SELECT %s.*) stored', string_agg(CASE WHEN expression IS NULL THEN quote_ident(name)
               ELSE format('(%s)::%s AS %I', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = target AND adnum = number), type, name) END, ', ' ORDER BY number), row_sql)
    FROM jsonb_to_recordset(description -> 'columns') c (number smallint, name text, type text, expression text)
$$;
