-- A new partition has lost nothing if it holds as many rows as the log says. That shows one
-- that was attached with rows, or truncated. It returns a reason, '' for none, or NULL if it cannot tell yet.
CREATE OR REPLACE FUNCTION pgfeed.check_new_partition(leaf regclass, numbered_rows bigint) RETURNS text LANGUAGE plpgsql SET row_security = off AS $$
DECLARE
    most CONSTANT bigint := 5000000;
    source text := 'ONLY ' || leaf;
    is_exact boolean;
BEGIN
    -- A trigger's dependencies are written once, with it.
    IF EXISTS (SELECT FROM pg_trigger g JOIN pg_depend d ON d.classid = 'pg_trigger'::regclass AND d.objid = g.oid
               WHERE tgrelid = leaf AND tgname = '_pgfeed_capture' AND NOT d.xmin = g.xmin) THEN
        RETURN 'its trigger was disabled on a new partition';
    ELSIF (SELECT relkind = 'p' FROM pg_class WHERE oid = leaf) THEN
        RETURN '';
    ELSIF numbered_rows > most THEN
        RETURN 'a new partition got too many rows to check that all of them were logged';
    END IF;
    IF has_table_privilege(leaf, 'SELECT') THEN
        EXECUTE format('LOCK %s IN ACCESS SHARE MODE NOWAIT', source);
    ELSE
        -- Another role has made it, and so it can be read only through its table.
        EXECUTE format('LOCK %s IN ACCESS SHARE MODE NOWAIT', pg_partition_root(leaf));
        source := format('%s WHERE tableoid = $1 AND %s', pg_partition_root(leaf), coalesce(pg_get_partition_constraintdef(leaf), 'true'));
    END IF;
    EXECUTE format($sql$
        SELECT logged = (SELECT count(*) FROM (SELECT FROM %s LIMIT greatest(logged, 0) + 1) present)
        FROM (SELECT $2 + count(*) FILTER (WHERE op = 'insert') - count(*) FILTER (WHERE op = 'delete') AS logged FROM pgfeed.inbox WHERE origin = $1) log
    $sql$, source) INTO is_exact USING leaf, numbered_rows;
    RETURN CASE WHEN is_exact THEN '' ELSE 'a partition was attached with rows in it, or a TRUNCATE emptied a new one' END;
EXCEPTION WHEN lock_not_available OR undefined_table THEN
    RETURN NULL;
WHEN insufficient_privilege THEN
    RETURN 'the rows of a new partition are hidden from pgfeed';
END
$$;

REVOKE ALL ON FUNCTION pgfeed.check_new_partition FROM PUBLIC;
