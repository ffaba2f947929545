-- Spells rows that the WAL has not described exactly, which happens between some DDL and the audit that gives the table its trigger back.
-- Each is an object of its columns' texts. It returns no rows if the table has been altered again since "version".
CREATE OR REPLACE FUNCTION pgfeed.spell_values(tracked_name text, version text, given json) RETURNS SETOF json LANGUAGE plpgsql
SET TimeZone = 'UTC' SET DateStyle = 'ISO, MDY' SET IntervalStyle = 'postgres' SET bytea_output = 'hex' SET extra_float_digits = 1 SET lc_monetary = 'C' AS $$
DECLARE
    t pgfeed.tracked := (SELECT t FROM pgfeed.tracked t WHERE name = tracked_name);
    description jsonb;
    stored text;
    all_columns text;
BEGIN
    PERFORM set_config('lc_monetary', t.lc_monetary, true);
    EXECUTE format('LOCK ONLY %s IN ACCESS SHARE MODE', t.relation);
    description := pgfeed.describe(t.relation, t.column_numbers, t.key_numbers);
    SELECT string_agg(format('(v ->> %L)::%s AS %1$I', attname, spelled), ', ') FILTER (WHERE attgenerated = ''),
           string_agg(CASE attgenerated WHEN '' THEN quote_ident(attname) ELSE format('(%s)::%s AS %I', pg_get_expr(adbin, adrelid), spelled, attname) END, ', ' ORDER BY attnum)
    INTO stored, all_columns
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum), format_type(atttypid, atttypmod) spelled
    WHERE attrelid = t.relation AND attnum > 0 AND NOT attisdropped;
    IF description ->> 'version' = version THEN
        RETURN QUERY EXECUTE format('SELECT %s FROM json_array_elements($1) WITH ORDINALITY given (v, n), LATERAL (SELECT %s FROM (SELECT %s) stored) r ORDER BY given.n',
            pgfeed.spell_row(description, 'r'), all_columns, stored) USING given;
    END IF;
EXCEPTION WHEN lock_not_available OR transaction_rollback OR insufficient_resources THEN
    RAISE;
WHEN OTHERS THEN
    RETURN;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.spell_values FROM PUBLIC;
