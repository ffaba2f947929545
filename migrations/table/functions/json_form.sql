-- Says how to_json spells a type's text, so that a server can do the same with what the WAL has. It is NULL where the text is not enough.
-- An array is "[", its delimiter, and its element's form.
CREATE OR REPLACE FUNCTION pgfeed.json_form(type_id oid) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    base pg_type := (SELECT y FROM pg_type y WHERE oid = pgfeed.base_type(type_id));
BEGIN
    RETURN CASE
        WHEN base.oid = ANY ('{int2,int4,int8,float4,float8,numeric}'::regtype[]) THEN 'number'
        WHEN base.oid = ANY ('{json,jsonb}'::regtype[]) THEN 'json'
        WHEN base.oid = ANY ('{bool,timestamp,timestamptz,money}'::regtype[]) THEN base.typname::text
        WHEN base.typtype = 'c' OR base.oid = ANY ('{int2vector,oidvector}'::regtype[]) THEN NULL
        WHEN base.typsubscript = 'array_subscript_handler'::regproc THEN '[' || (SELECT typdelim::text FROM pg_type WHERE oid = base.typelem) || pgfeed.json_form(base.typelem)
        WHEN base.oid >= 16384 AND EXISTS (SELECT FROM pg_cast WHERE castsource = base.oid AND casttarget = 'json'::regtype) THEN NULL
        WHEN base.typtype IN ('r', 'm') AND EXISTS (SELECT FROM pgfeed.nested_types(ARRAY[base.oid]) part WHERE part = 'money'::regtype) THEN 'money'
        WHEN base.oid IS NOT NULL THEN 'string' END;
END
$$;

GRANT EXECUTE ON FUNCTION pgfeed.json_form TO PUBLIC;
