-- Returns the tables that may have changes in the WAL which the log lacks.
CREATE OR REPLACE FUNCTION pgfeed.wal_tables() RETURNS json LANGUAGE sql STABLE AS $$
    SELECT to_json(ARRAY(
        SELECT DISTINCT table_name FROM pgfeed.wal_members
        WHERE until_lsn IS NULL OR until_lsn - '0/0' >= (SELECT (pgfeed.slot_place() ->> 'lsn')::numeric) ORDER BY 1))
$$;

REVOKE ALL ON FUNCTION pgfeed.wal_tables FROM PUBLIC;
