-- A table that was once a partition may keep its trigger for TRUNCATE.
CREATE OR REPLACE FUNCTION pgfeed.is_former_partition(t pgfeed.tracked, origin regclass) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN origin IS NOT NULL AND EXISTS (SELECT FROM pg_class WHERE oid = origin OR oid = t.relation AND relkind = 'p')
       AND NOT EXISTS (SELECT FROM pgfeed.known_members WHERE table_name = t.name AND member = origin)
       AND coalesce(pg_partition_root(origin), origin) IS DISTINCT FROM t.relation;
END
$$;
