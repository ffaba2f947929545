-- Changes with any DDL that could concern a tracked table. It reads the catalog once, and not once for each table.
CREATE OR REPLACE FUNCTION pgfeed.catalog_digest() RETURNS text LANGUAGE plpgsql STABLE SET synchronize_seqscans = off SET max_parallel_workers_per_gather = 0 AS $$
BEGIN
    RETURN (
        WITH temporary AS (SELECT oid FROM pg_class WHERE relpersistence = 't')
        SELECT concat_ws(' ', pgfeed.installation(), (SELECT max(revision) FROM pgfeed.tracked), hash_array_extended(
            ARRAY(SELECT xmin FROM pg_class WHERE relpersistence <> 't')
            || ARRAY(SELECT xmin FROM pg_attribute WHERE attnum > 0 AND attrelid NOT IN (TABLE temporary))
            || ARRAY(SELECT xmin FROM pg_index WHERE indrelid NOT IN (TABLE temporary))
            || ARRAY(SELECT xmin FROM pg_trigger WHERE tgrelid NOT IN (TABLE temporary))
            || ARRAY(SELECT xmin FROM pg_type WHERE typrelid = 0 AND typelem = 0)
            || ARRAY(SELECT xmin FROM pg_inherits) || ARRAY(SELECT xmin FROM pg_enum)
            || ARRAY(SELECT xmin FROM pg_publication_rel) || ARRAY(SELECT xmin FROM pg_subscription_rel)
            || ARRAY(SELECT xmin FROM pg_namespace) || ARRAY(SELECT xmin FROM pg_auth_members), 0)));
END
$$;

REVOKE ALL ON FUNCTION pgfeed.catalog_digest FROM PUBLIC;
