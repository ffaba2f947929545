-- Returns a table and its partitions. pg_partition_tree would wait for their locks.
CREATE OR REPLACE FUNCTION pgfeed.members_of(root regclass)
RETURNS TABLE (member regclass, kind "char", persistence "char", file oid, owner regrole, class_version xid) LANGUAGE sql STABLE AS $$
    WITH RECURSIVE tree AS (
        SELECT oid, relkind, relpersistence, relfilenode, relowner, xmin AS version FROM pg_class WHERE oid = root
        UNION ALL
        SELECT c.* FROM tree,
            LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = tree.oid AND NOT inhdetachpending AND tree.relkind = 'p' OFFSET 0) child,
            LATERAL (SELECT oid, relkind, relpersistence, relfilenode, relowner, xmin FROM pg_class WHERE oid = inhrelid LIMIT 1) c
    )
    SELECT oid::regclass, relkind, relpersistence, relfilenode, relowner::regrole, version FROM tree
$$;
