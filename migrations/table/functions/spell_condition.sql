-- Writes the SQL for a condition on a row r. That is a test of one column, or parts that are joined by AND or OR.
--
-- Each of "indexed" holds for all its rows, and an index finds the rows of each. "Ordered" is one more
-- such condition, whose index also has the rows in the order of the key, or else NULL.
CREATE OR REPLACE FUNCTION pgfeed.spell_condition(target regclass, description jsonb, wanted jsonb, OUT matches text, OUT indexed text[], OUT ordered text)
LANGUAGE plpgsql AS $$
DECLARE
    op text := wanted ->> 'op';
    list text[] := ARRAY(SELECT jsonb_array_elements_text(wanted -> 'values'));
    c record;
    is_ordered boolean;
BEGIN
    IF wanted ? 'join' THEN
        SELECT '(' || string_agg(part.matches, CASE wanted ->> 'join' WHEN 'OR' THEN ' OR ' ELSE ' AND ' END) || ')', min(part.ordered),
               CASE WHEN wanted ->> 'join' = 'AND' THEN ARRAY(SELECT jsonb_array_elements_text(jsonb_path_query_array(jsonb_agg(part.indexed), '$[*][*] ? (@ != null)')))
                    WHEN every(coalesce(part.ordered, part.indexed[1]) IS NOT NULL) THEN ARRAY['(' || string_agg(coalesce(part.ordered, part.indexed[1]), ' OR ') || ')'] END
        INTO matches, ordered, indexed
        FROM jsonb_array_elements(wanted -> 'parts') given, pgfeed.spell_condition(target, description, given) part;
        ordered := CASE wanted ->> 'join' WHEN 'AND' THEN ordered END;
        RETURN;
    END IF;

    SELECT attnum, attcollation, format('r.%I', attname) AS value, format_type(base, -1) AS type, pgfeed.equality_schema(base) AS operators,
           CASE op WHEN '&&' THEN (SELECT format_type(pgfeed.base_type(typelem), -1) FROM pg_type WHERE oid = base AND typcategory = 'A') END AS element
    INTO c FROM pg_attribute, pgfeed.base_type(atttypid) base
    WHERE attrelid = target AND attname = wanted ->> 'column' AND description -> 'columns' @> jsonb_build_array(jsonb_build_object('name', attname));
    matches := CASE
        WHEN op = 'IS NULL' THEN c.value || ' IS NULL'
        WHEN op = '&&' THEN c.value || '::' || c.element || '[] && ' || quote_literal(list) || '::' || c.element || '[]'
        WHEN op IN ('=', '<', '<=', '>', '>=') THEN c.value || '::' || c.type || ' OPERATOR(' || c.operators || '.' || op || ') ' || CASE
            WHEN wanted ? 'is_numeric' THEN format('%L::numeric', list[1])
            WHEN cardinality(list) = 1 THEN format('%L::%s', list[1], c.type)
            ELSE format('ANY (%L::%s[])', list, c.type) END END;
    IF matches IS NULL THEN
        RAISE 'a column of the filter has been altered';
    ELSIF wanted ? 'is_negated' THEN
        matches := 'NOT (' || matches || ')';
        RETURN;
    END IF;

    -- It is NULL if no index begins with the column.
    SELECT bool_or(amname = 'btree' AND op = '=' AND cardinality(list) = 1 AND rest[1:cardinality(wanted_rest)] = wanted_rest) INTO is_ordered
    FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_am a ON a.oid = relam,
         LATERAL (SELECT ARRAY(SELECT indkey[position] FROM generate_series(1, indnkeyatts - 1) position),
                         array_remove(ARRAY(SELECT jsonb_array_elements_text(description -> 'key_numbers')::smallint), c.attnum)) o (rest, wanted_rest)
    WHERE indrelid = target AND indisvalid AND indpred IS NULL AND indkey[0] = c.attnum AND indcollation[0] = c.attcollation AND NOT wanted ? 'is_numeric'
      AND CASE op WHEN '&&' THEN amname = 'gin' WHEN '=' THEN amname IN ('btree', 'hash') ELSE amname = 'btree' END;
    ordered := CASE WHEN is_ordered THEN matches END;
    indexed := CASE WHEN NOT is_ordered THEN ARRAY[matches] END;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.spell_condition FROM PUBLIC;
