-- Returns the rows that follow a key, spelled as the triggers spell them.
--
-- It stops at "most" rows, or at the one that fills the budget. "bytes" is about what the messages so far take.
-- With a filter it looks through at most the span's rows. If more may follow, it ends with the last one's key and no data.
CREATE OR REPLACE FUNCTION pgfeed.snapshot(table_name text, after json, most integer, budget bigint, wanted jsonb, span bigint) RETURNS TABLE (key json, data json, bytes integer)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET row_security = off SET lock_timeout = '100ms'
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET max_parallel_workers_per_gather = 0
SET TimeZone = 'UTC' SET DateStyle = 'ISO, MDY' SET IntervalStyle = 'postgres'
SET bytea_output = 'hex' SET extra_float_digits = 1 SET lc_monetary = 'C'
AS $$
DECLARE
    t pgfeed.tracked;
    d jsonb;
    source text;
    matches text;
    key_list text;
    conditions text[];
    condition text;
    found_rows integer := 0;
BEGIN
    SELECT * INTO STRICT t FROM pgfeed.tracked WHERE name = table_name AND relation IS NOT NULL;
    IF row_security_active(t.relation) THEN
        RAISE 'its row-level security does not let the role that ran pgfeed migrate see all its rows; stop forcing it, or give that role BYPASSRLS';
    END IF;
    PERFORM set_config('lc_monetary', t.lc_monetary, true);
    -- Children by inheritance have no triggers, so their rows are left out.
    source := (SELECT CASE relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || t.relation FROM pg_class WHERE oid = t.relation);
    IF source IS NULL THEN
        RAISE 'it was dropped';
    END IF;
    -- To a snapshot from before its lock, a table that was rewritten looks empty.
    EXECUTE format('LOCK %s IN ACCESS SHARE MODE', source);
    d := coalesce(pgfeed.describe_once(t.relation, t.column_numbers, t.installation, t.key_numbers),
                  pgfeed.describe(t.relation, pgfeed.restored_numbers(t.relation, t.columns, t.layout), pgfeed.column_numbers(t.relation, t.key_names)));
    IF d ->> 'key' IS NULL THEN
        RAISE 'it has no key';
    END IF;
    IF wanted <> '{}' THEN
        SELECT * INTO matches, source FROM pgfeed.spell_filter(t.relation, source, d, wanted);
    END IF;

    -- A row comparison could not name each column's own operator. So for a key (a, b) there are two
    -- ranges: a = $a AND b > $b, and then a > $a. The key's values go by position, since a column may have been renamed.
    SELECT string_agg(format('r.%I', name), ', ' ORDER BY position), array_agg(concat_ws(' AND ', equal, greater) ORDER BY position DESC)
    INTO key_list, conditions
    FROM (SELECT name, position, format('r.%1$I::%2$s %3$s %4$L::%2$s', name, type, is_greater, value) AS greater,
                 string_agg(format('r.%1$I::%2$s %3$s %4$L::%2$s', name, type, is_equal, value), ' AND ')
                     OVER (ORDER BY position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS equal
          FROM ROWS FROM (jsonb_to_recordset(d -> 'key') AS (name text, type text, equal text, greater text), json_each_text(after))
               WITH ORDINALITY parts (name, type, is_equal, is_greater, given_name, value, position)
          WHERE name IS NOT NULL) ranges;

    bytes := 0;
    <<each_range>>
    FOREACH condition IN ARRAY CASE WHEN after IS NULL THEN '{true}' ELSE conditions END LOOP
        -- The rows and the end of the span come from one statement, since another might see other rows.
        FOR key, data IN EXECUTE format(CASE WHEN matches IS NULL THEN 'SELECT %1$s, %2$s FROM %3$s r WHERE %4$s ORDER BY %5$s LIMIT %6$s' ELSE '
                (SELECT %1$s, %2$s FROM (SELECT * FROM %3$s r WHERE %4$s ORDER BY %5$s LIMIT %7$s) r WHERE %8$s ORDER BY %5$s)
                UNION ALL
                SELECT %1$s, NULL FROM (SELECT %5$s FROM %3$s r WHERE %4$s ORDER BY %5$s OFFSET %7$s - 1 LIMIT 1) r
                LIMIT %6$s' END,
            pgfeed.spell_key(d, 'r'), pgfeed.spell_row(d, 'r'), source, condition, key_list, most - found_rows, span, matches)
        LOOP
            bytes := bytes + 300 + pg_column_size(key) + coalesce(pg_column_size(data), 0);
            RETURN NEXT;
            found_rows := found_rows + 1;
            EXIT each_range WHEN data IS NULL OR bytes >= budget;
        END LOOP;
    END LOOP;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.snapshot FROM PUBLIC;
