-- Returns all that is needed to spell a row: the table's "name", its "key", its "columns", which are
-- the given ones and the key's, and the "settings" that matter. The "version" changes whenever one of them is altered.
CREATE OR REPLACE FUNCTION pgfeed.describe(target regclass, numbers smallint[]) RETURNS jsonb LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    key jsonb;
    key_numbers smallint[];
    key_types oid[];
    types oid[];
    c record;
    actual_type oid;
    columns jsonb := '[]';
    -- The count shows a column that has come and gone.
    versions text := (SELECT relnatts FROM pg_class WHERE oid = target AND numbers IS NULL);
    has_virtual boolean := false;
BEGIN
    -- Keys are compared as their base types, which a domain's checks cannot refuse.
    SELECT jsonb_agg(jsonb_build_object(
               'name', pgfeed.column_name(target, attnum), 'type', format_type(pgfeed.base_type(atttypid), -1),
               'equal', pgfeed.operator_of(indclass[position], 3), 'greater', pgfeed.operator_of(indclass[position], 5)) ORDER BY position),
           array_agg(attnum), array_agg(atttypid)
    INTO key, key_numbers, key_types
    FROM pg_index, generate_series(0, indnkeyatts - 1) position,
         LATERAL (SELECT attnum, atttypid FROM pg_attribute WHERE attrelid = target AND attnum = indkey[position] LIMIT 1) a
    WHERE indrelid = target AND indisprimary AND indimmediate;

    -- A catalog row that has an xmax may have been replaced since this snapshot, and columns added.
    FOR c IN
        SELECT number, name, a.*
        FROM generate_series(1, (SELECT relnatts + CASE WHEN xmax = 0 THEN 0 ELSE 100 END FROM pg_class WHERE oid = target)) number
        CROSS JOIN pgfeed.column_name(target, number) name
        LEFT JOIN LATERAL (SELECT atttypid, atttypmod, attgenerated, xmin AS version, xmax = 0 AS is_current
                           FROM pg_attribute WHERE attrelid = target AND attnum = number LIMIT 1) a ON true
        WHERE name IS NOT NULL AND (numbers IS NULL OR number = ANY (numbers || key_numbers)) ORDER BY number
    LOOP
        actual_type := c.atttypid;
        IF c.is_current IS NOT TRUE AND current_setting('transaction_isolation') <> 'read committed' THEN
            EXECUTE format('SELECT pg_typeof((NULL::%s).%I)', target, c.name) INTO actual_type;
        END IF;
        columns := columns || (jsonb_build_object(
            'number', c.number, 'name', c.name, 'type', format_type(actual_type, CASE WHEN actual_type = c.atttypid THEN c.atttypmod END))
            -- A new expression gives every row another value, and rewrites none.
            || CASE c.attgenerated WHEN 'v' THEN
                jsonb_build_object('expression', (SELECT md5(adbin::text) FROM pg_attrdef WHERE adrelid = target AND adnum = c.number)) ELSE '{}' END);
        types := types || actual_type;
        versions := concat(versions, ' ', c.version);
        has_virtual := has_virtual OR c.attgenerated IS NOT DISTINCT FROM 'v';
    END LOOP;
    RETURN jsonb_build_object('name', target::text, 'key', key, 'key_text', key::text, 'columns', columns,
                              'keeps_all', numbers IS NULL, 'has_virtual', has_virtual, 'version', md5(versions),
                              'settings', pgfeed.settings_for(types, key_types)::text);
END
$$;
