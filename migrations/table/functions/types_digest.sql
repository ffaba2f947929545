-- Changes with the names, labels and fields of the columns' types, also if a label is renamed and renamed back. It is NULL if there are none.
CREATE OR REPLACE FUNCTION pgfeed.types_digest(target regclass, numbers smallint[]) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT md5(string_agg(name || parts::text, ' ' ORDER BY name)) FROM (
        SELECT format_type(type_id, NULL) AS name, ARRAY(SELECT concat(enumlabel, ' ', xmin) FROM pg_enum WHERE enumtypid = type_id ORDER BY enumsortorder)
               || ARRAY(SELECT attname || ' ' || format_type(atttypid, atttypmod) FROM pg_attribute
                        WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = type_id) AND attnum > 0 ORDER BY attnum) AS parts
        FROM pgfeed.used_types(target, numbers) type_id) types
    WHERE parts <> '{}');
END
$$;
