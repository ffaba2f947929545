-- Tells whether a table has children by inheritance, which partitions are not.
CREATE OR REPLACE FUNCTION pgfeed.has_children(target regclass) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_class WHERE oid = target AND relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = target));
END
$$;
