-- Returns one row about a member's triggers, its entry in the slot's publication and its replica identity. The versions change when one of the
-- first two is disabled or removed, even for a moment. A former partition may have a trigger left that names another table.
CREATE OR REPLACE FUNCTION pgfeed.triggers_on(member regclass, table_name text)
RETURNS TABLE (capturing text, capture_version text, truncating text, truncate_version text, marking text, entry oid, identity "char") LANGUAGE sql STABLE AS $$
    SELECT capturing, nullif(concat_ws(' ', capture_version, entry), ''), truncating, truncate_version, marking, entry, (SELECT relreplident FROM pg_class WHERE oid = member)
    FROM pgfeed.publication_entry('pgfeed_tables', member) entry, (
        SELECT max(tgenabled::text) FILTER (WHERE tgname = '_pgfeed_capture') AS capturing,
               string_agg(concat(oid, ' ', xmin), ' ' ORDER BY tgname) FILTER (WHERE tgname IN ('_pgfeed_capture', '_pgfeed_mark')) AS capture_version,
               max(tgenabled::text) FILTER (WHERE tgname = '_pgfeed_truncate') AS truncating,
               max(concat(oid, ' ', xmin)) FILTER (WHERE tgname = '_pgfeed_truncate' AND tgenabled = 'A') AS truncate_version,
               max(tgenabled::text) FILTER (WHERE tgname = '_pgfeed_mark') AS marking
        FROM pg_trigger
        WHERE tgrelid = member AND tgname >= '_pgfeed_capture' AND tgname <= '_pgfeed_truncate'
          AND position(convert_to(table_name, getdatabaseencoding()) || decode('00', 'hex') IN tgargs) = 1) triggers
$$;
