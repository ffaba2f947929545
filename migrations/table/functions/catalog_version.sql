-- Changes with anything that inspect looks at. It is quick, and needs no lock.
CREATE OR REPLACE FUNCTION pgfeed.catalog_version(t pgfeed.tracked) RETURNS text LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN md5(concat_ws(' ',
        t.relation, pgfeed.has_children(t.relation), pgfeed.is_name_taken(t), has_table_privilege(t.relation, 'SELECT'),
        ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = t.relation AND attnum > 0 ORDER BY attnum),
        ARRAY(SELECT oid FROM pg_constraint WHERE conrelid = t.relation AND contype = 'p'),
        CASE WHEN t.announced_types IS NOT NULL THEN pgfeed.types_digest(t.relation, t.column_numbers) END,
        (SELECT sum(hashtextextended(concat_ws(' ', member::oid, class_version, ARRAY(
             SELECT concat(oid, ' ', xmin) FROM pg_trigger WHERE tgrelid = member AND tgname >= '_pgfeed_capture' AND tgname <= '_pgfeed_truncate')), 0))
         FROM pgfeed.members_of(t.relation))));
END
$$;
