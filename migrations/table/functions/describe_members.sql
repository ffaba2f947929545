-- Tells the slot's reader whose members some relations have been, and from when. Rows that commit before "doubted_until"
-- are to be trusted only if they are not foreign, and only in the shape that has the present "version".
CREATE OR REPLACE FUNCTION pgfeed.describe_members(wanted regclass[]) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        WITH members AS (SELECT * FROM pgfeed.wal_members WHERE member = ANY (wanted) AND installation = pgfeed.installation()),
        doubts AS MATERIALIZED (SELECT name, doubted, has_left FROM pgfeed.tracked t, pgfeed.find_doubts(t) WHERE name = ANY (ARRAY(SELECT table_name FROM members)))
        SELECT json_agg(json_build_object(
            'member', member::oid::bigint, 'table', table_name, 'from', from_lsn - '0/0',
            'doubted_until', CASE WHEN doubted IS NULL THEN doubted_lsn ELSE pg_current_wal_insert_lsn() END - '0/0', 'is_foreign', coalesce(has_left, is_foreign),
            'version', (SELECT pgfeed.describe(relation, column_numbers, key_numbers) ->> 'version' FROM pgfeed.tracked t
                        WHERE t.name = table_name AND (doubted IS NOT NULL OR doubted_lsn IS NOT NULL) AND EXISTS (SELECT FROM pg_class WHERE oid = relation))) ORDER BY from_lsn)
        FROM members LEFT JOIN doubts ON name = table_name AND doubted = member AND until_lsn IS NULL);
END
$$;

REVOKE ALL ON FUNCTION pgfeed.describe_members FROM PUBLIC;
