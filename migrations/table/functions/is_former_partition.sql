-- A table that was once a partition may keep its trigger for TRUNCATE.
CREATE OR REPLACE FUNCTION pgfeed.is_former_partition(tracked_name text, origin regclass) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    root regclass := (SELECT relation FROM pgfeed.tracked WHERE name = tracked_name);
BEGIN
    RETURN origin IS NOT NULL AND EXISTS (SELECT FROM pg_class WHERE oid = origin OR oid = root AND relkind = 'p')
       AND NOT EXISTS (SELECT FROM pgfeed.known_members WHERE table_name = tracked_name AND member = origin)
       AND coalesce(pg_partition_root(origin), origin) IS DISTINCT FROM root;
END
$$;
