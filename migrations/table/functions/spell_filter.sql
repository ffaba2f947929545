-- Writes the SQL for a filter, which is an object with the wanted values of each column. "Matches" is the
-- condition on a row r. "Candidates" stands for the table, without the rows that one of its indexes rules out.
--
-- Postgres could be left to choose, but by a wrong guess it would read the whole table in the order of its key.
-- So an index serves only if it has the rows in that order too, or if it has so few that they can be sorted.
CREATE OR REPLACE FUNCTION pgfeed.spell_filter(target regclass, source text, description jsonb, wanted jsonb, OUT matches text, OUT candidates text)
LANGUAGE plpgsql AS $$
DECLARE
    few CONSTANT integer := 20000;
    key_numbers smallint[] := ARRAY(SELECT jsonb_array_elements_text(description -> 'key_numbers'));
    c record;
    condition text;
    is_ordered boolean;
    has_few boolean;
BEGIN
    FOR c IN
        SELECT attnum, attname, attcollation, format_type(base, -1) AS type, pgfeed.equality_schema(base) AS operators,
               ARRAY(SELECT jsonb_array_elements_text(w.value)) AS list
        FROM jsonb_each(wanted) w
        LEFT JOIN pg_attribute ON attrelid = target AND attname = w.key AND description -> 'columns' @> jsonb_build_array(jsonb_build_object('name', w.key))
        LEFT JOIN pgfeed.base_type(atttypid) base ON true
    LOOP
        IF c.operators IS NULL THEN
            RAISE 'a column of the filter has been altered';
        END IF;
        condition := format('r.%I::%s OPERATOR(%s.=) ', c.attname, c.type, c.operators)
            || CASE cardinality(c.list) WHEN 1 THEN format('%L::%s', c.list[1], c.type) ELSE format('ANY (%L::%s[])', c.list, c.type) END;
        matches := concat_ws(' AND ', matches, condition);

        -- It is NULL if no index begins with the column.
        SELECT bool_or(amname = 'btree' AND cardinality(c.list) = 1 AND rest[1:cardinality(wanted_rest)] = wanted_rest) INTO is_ordered
        FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_am a ON a.oid = relam,
             LATERAL (SELECT ARRAY(SELECT indkey[position] FROM generate_series(1, indnkeyatts - 1) position), array_remove(key_numbers, c.attnum)) o (rest, wanted_rest)
        WHERE indrelid = target AND indisvalid AND indpred IS NULL AND amname IN ('btree', 'hash') AND indkey[0] = c.attnum AND indcollation[0] = c.attcollation;
        IF NOT is_ordered AND has_few IS NOT TRUE THEN
            EXECUTE format('SELECT count(*) < %1$s FROM (SELECT FROM %2$s r WHERE %3$s LIMIT %1$s) found', few, source, condition) INTO has_few;
            -- OFFSET keeps the order of the key from being pushed down.
            candidates := CASE WHEN has_few THEN format('(SELECT * FROM %s r WHERE %s OFFSET 0)', source, condition) ELSE candidates END;
        ELSIF is_ordered AND candidates IS NULL THEN
            candidates := format('(SELECT * FROM %s r WHERE %s)', source, condition);
        END IF;
    END LOOP;
    candidates := coalesce(candidates, source);
END
$$;

REVOKE ALL ON FUNCTION pgfeed.spell_filter FROM PUBLIC;
