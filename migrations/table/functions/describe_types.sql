-- Returns the "labels" and fields of the columns' types, and a "digest" that also changes if a label is renamed and renamed back. It is NULL if there are none.
CREATE OR REPLACE FUNCTION pgfeed.describe_types(target regclass, numbers smallint[]) RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT jsonb_build_object('digest', md5(string_agg(name || (versions || fields)::text, ' ' ORDER BY name)), 'labels', jsonb_object_agg(name, labels || fields))
    FROM (
        SELECT format_type(type_id, NULL) AS name, ARRAY(SELECT concat(enumlabel, ' ', xmin) FROM pg_enum WHERE enumtypid = type_id ORDER BY enumsortorder) AS versions,
               ARRAY(SELECT enumlabel::text COLLATE "default" FROM pg_enum WHERE enumtypid = type_id ORDER BY enumsortorder) AS labels,
               ARRAY(SELECT (attname || ' ' || format_type(atttypid, atttypmod)) COLLATE "default" FROM pg_attribute
                     WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = type_id) AND attnum > 0 ORDER BY attnum) AS fields
        FROM pgfeed.used_types(target, numbers) type_id) types
    WHERE labels || fields <> '{}' HAVING count(*) > 0);
END
$$;

GRANT EXECUTE ON FUNCTION pgfeed.describe_types TO PUBLIC;
