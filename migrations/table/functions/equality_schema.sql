-- Returns the schema of the operator = for a type by which rows can be filtered, or else NULL.
-- Reading a value of regclass or its like would tell a client which objects exist.
CREATE OR REPLACE FUNCTION pgfeed.equality_schema(type_id oid) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(
        (SELECT opcnamespace::regnamespace::text FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod WHERE opcintype = t.oid AND opcdefault AND amname = 'btree'),
        CASE WHEN typtype = 'e' OR t.oid IN ('varchar'::regtype, 'cidr'::regtype) THEN 'pg_catalog' END)
    FROM pg_type t WHERE t.oid = type_id AND typcategory NOT IN ('A', 'C', 'G', 'P', 'R') AND t.oid <> 'jsonb'::regtype
    -- A cast of its own may make an object of a value.
    AND NOT EXISTS (SELECT FROM pg_cast WHERE castsource = t.oid AND casttarget = 'json'::regtype));
END
$$;

GRANT EXECUTE ON FUNCTION pgfeed.equality_schema TO PUBLIC;
