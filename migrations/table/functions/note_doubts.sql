-- Stores a table's doubts before their cause is mended, since the slot's reader may be behind.
CREATE OR REPLACE FUNCTION pgfeed.note_doubts(tracked_name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pgfeed.wal_members SET (doubted_lsn, is_foreign) = (pg_current_wal_insert_lsn(), has_left)
    FROM pgfeed.tracked t, pgfeed.find_doubts(t) WHERE t.name = tracked_name AND table_name = tracked_name AND member = doubted AND until_lsn IS NULL;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.note_doubts FROM PUBLIC;
