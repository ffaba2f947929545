-- Changes with any DDL on a table that describe could see, and is far quicker. It is NULL if the snapshot may be too old to tell.
CREATE OR REPLACE FUNCTION pgfeed.table_version(target regclass) RETURNS text LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN (SELECT CASE WHEN bool_and(xmax = 0) THEN left(md5(target::oid || string_agg(xmin::text, ' ' ORDER BY part)), 12) END FROM (
        SELECT 0, xmin, xmax FROM pg_type WHERE oid = 'pgfeed.tracked'::regtype
        UNION ALL SELECT -1, xmin, xmax FROM pg_class WHERE oid = target
        UNION ALL SELECT attnum, xmin, xmax FROM pg_attribute WHERE attrelid = target AND attnum > 0
        UNION ALL SELECT indexrelid::bigint, xmin, xmax FROM pg_index WHERE indrelid = target AND indisunique) parts (part, xmin, xmax));
END
$$;
