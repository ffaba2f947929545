-- A query of one row with all its columns. A trigger's own row lacks the values of those that are virtual.
CREATE OR REPLACE FUNCTION pgfeed.spell_virtual(target regclass, row_sql text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('SELECT %s FROM (SELECT %s) stored', string_agg(CASE attgenerated
               WHEN 'v' THEN format('(%s)::%s AS %I', pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod), attname) ELSE quote_ident(attname) END, ', ' ORDER BY attnum),
           string_agg(format('%s.%I', row_sql, attname), ', '))
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE attrelid = target AND attnum > 0 AND NOT attisdropped
$$;
