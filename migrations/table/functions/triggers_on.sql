-- Returns one row about a member's two triggers. Their versions change when they are disabled,
-- even for a moment. A former partition may have a trigger left that names another table.
CREATE OR REPLACE FUNCTION pgfeed.triggers_on(member regclass, table_name text)
RETURNS TABLE (capturing text, capture_version text, truncating text, truncate_version text) LANGUAGE sql STABLE AS $$
    SELECT max(tgenabled::text) FILTER (WHERE tgname = '_pgfeed_capture'), max(concat(oid, ' ', xmin)) FILTER (WHERE tgname = '_pgfeed_capture'),
           max(tgenabled::text) FILTER (WHERE tgname = '_pgfeed_truncate'),
           max(concat(oid, ' ', xmin)) FILTER (WHERE tgname = '_pgfeed_truncate' AND tgenabled = 'A')
    FROM pg_trigger
    WHERE tgrelid = member AND tgname >= '_pgfeed_capture' AND tgname <= '_pgfeed_truncate'
      AND position(convert_to(table_name, getdatabaseencoding()) || decode('00', 'hex') IN tgargs) = 1
$$;
