-- Changes with anything that inspect looks at. It is quick, and needs no lock.
CREATE OR REPLACE FUNCTION pgfeed.catalog_version(t pgfeed.tracked) RETURNS text LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    -- A table that could not be taken up is tried again once it has changed.
    tables oid[] := array_remove(ARRAY[t.relation, pgfeed.successor(t)], NULL);
BEGIN
    RETURN md5(concat_ws(' ',
        t.relation, pgfeed.has_children(t.relation), has_table_privilege(t.relation, 'SELECT'),
        ARRAY(SELECT xmin FROM pg_class WHERE oid = ANY (tables) ORDER BY oid),
        ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = ANY (tables) AND attnum > 0 ORDER BY attrelid, attnum),
        ARRAY(SELECT xmin FROM pg_index WHERE indrelid = ANY (tables) AND indisunique ORDER BY indexrelid),
        CASE WHEN t.types_version IS NOT NULL THEN pgfeed.describe_types(t.relation, t.column_numbers) ->> 'digest' END,
        (SELECT sum(hashtextextended(concat_ws(' ', member::oid, class_version, ARRAY(
             SELECT concat(oid, ' ', xmin) FROM pg_trigger WHERE tgrelid = member AND tgname >= '_pgfeed_capture' AND tgname <= '_pgfeed_truncate'),
             ARRAY(SELECT oid FROM pg_publication_rel WHERE prrelid = member ORDER BY prpubid), EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = member),
             EXISTS (SELECT FROM pg_inherits WHERE inhrelid = member)), 0))
         FROM pgfeed.members_of(t.relation))));
END
$$;
