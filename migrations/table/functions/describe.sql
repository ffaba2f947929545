-- Returns all that is needed to spell a row: the table's "name", its "key", its "columns", which are
-- the given ones and the key's, and the "settings" that matter. The "version" changes whenever one of them is altered.
-- The key is the unique index on chosen_key, or else the primary key. Column numbers mean the same within one "lineage".
CREATE OR REPLACE FUNCTION pgfeed.describe(target regclass, numbers smallint[], chosen_key smallint[] DEFAULT NULL) RETURNS jsonb LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    -- It comes first, so that it cannot stand for DDL that the rest has missed.
    table_version text := pgfeed.table_version(target);
    class record;
    index record;
    key jsonb;
    key_types oid[];
    key_versions text;
    types oid[];
    c record;
    actual_type oid;
    columns jsonb := '[]';
    versions text;
    has_virtual boolean := false;
BEGIN
    SELECT relnatts, relkind, xmax = 0 AS is_current INTO class FROM pg_class WHERE oid = target;
    -- The count shows a column that has come and gone.
    versions := CASE WHEN numbers IS NULL THEN class.relnatts END;

    SELECT * INTO index FROM pgfeed.key_index(target) k WHERE is_primary OR k.numbers = chosen_key ORDER BY k.numbers = chosen_key DESC, k.index LIMIT 1;
    -- Keys are compared as their base types, which a domain's checks cannot refuse.
    SELECT jsonb_agg(jsonb_build_object(
               'name', pgfeed.column_name(target, number), 'type', format_type(pgfeed.base_type(atttypid), -1),
               'equal', pgfeed.operator_of(opclass, 3), 'greater', pgfeed.operator_of(opclass, 5)) ORDER BY position),
           array_agg(atttypid), string_agg(version::text, ' ' ORDER BY position)
    INTO key, key_types, key_versions
    FROM unnest(index.numbers, index.classes) WITH ORDINALITY parts (number, opclass, position),
         LATERAL (SELECT atttypid, xmin AS version FROM pg_attribute WHERE attrelid = target AND attnum = number LIMIT 1) a;

    -- A catalog row that has an xmax may have been replaced since this snapshot, and columns added.
    FOR c IN
        SELECT number, name, a.*
        FROM generate_series(1, class.relnatts + CASE WHEN class.is_current THEN 0 ELSE 100 END) number
        CROSS JOIN pgfeed.column_name(target, number) name
        LEFT JOIN LATERAL (SELECT atttypid, atttypmod, attgenerated, attcollation, xmin AS version, xmax = 0 AS is_current,
                                  -- Only the partitions know whether a default was given to their rows.
                                  atthasmissing OR attnotnull OR attgenerated <> '' OR atthasdef AND class.relkind = 'p' AS is_filled
                           FROM pg_attribute WHERE attrelid = target AND attnum = number LIMIT 1) a ON true
        WHERE name IS NOT NULL AND (numbers IS NULL OR number = ANY (numbers || index.numbers)) ORDER BY number
    LOOP
        actual_type := c.atttypid;
        IF c.is_current IS NOT TRUE AND current_setting('transaction_isolation') <> 'read committed' THEN
            EXECUTE format('SELECT pg_typeof((NULL::%s).%I)', target, c.name) INTO actual_type;
        END IF;
        columns := columns || jsonb_strip_nulls(pgfeed.describe_type(actual_type) || jsonb_build_object(
            'number', c.number, 'name', c.name, 'type', format_type(actual_type, CASE WHEN actual_type = c.atttypid THEN c.atttypmod END),
            'is_generated', CASE WHEN (c.attgenerated <> '') IS NOT FALSE THEN true END, 'is_filled', CASE WHEN c.is_filled IS NOT FALSE THEN true END,
            'is_loose', (SELECT true FROM pg_collation WHERE oid = c.attcollation AND NOT collisdeterministic),
            -- A new expression gives every row another value, and rewrites none.
            'expression', CASE c.attgenerated WHEN 'v' THEN (SELECT md5(adbin::text) FROM pg_attrdef WHERE adrelid = target AND adnum = c.number) END));
        types := types || actual_type;
        versions := concat(versions, ' ', c.version);
        has_virtual := has_virtual OR c.attgenerated IS NOT DISTINCT FROM 'v';
    END LOOP;

    RETURN jsonb_build_object(
        'name', target::text, 'lineage', md5(pgfeed.installation() || target::oid), 'version', md5(versions), 'table_version', table_version,
        'key', key, 'key_numbers', index.numbers, 'key_index', index.index, 'key_version', key_versions,
        'columns', columns, 'keeps_all', numbers IS NULL, 'last_number', class.relnatts, 'has_virtual', has_virtual,
        'settings', pgfeed.settings_for(types, key_types)::text);
END
$$;
