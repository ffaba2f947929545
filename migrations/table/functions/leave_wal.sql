-- Gives a table, and the partitions that it once had, their row triggers and replica identities back.
CREATE OR REPLACE FUNCTION pgfeed.leave_wal(tracked_name text) RETURNS void LANGUAGE sql AS $$
    SELECT pgfeed.note_doubts(tracked_name);
    SELECT pgfeed.switch_member(tracked_name, member, false) FROM (
        SELECT member FROM pgfeed.wal_members WHERE table_name = tracked_name AND until_lsn IS NULL
        UNION SELECT member FROM pgfeed.tracked, pgfeed.members_of(relation), pgfeed.triggers_on(member, name)
        WHERE name = tracked_name AND (marking IS NOT NULL OR entry IS NOT NULL)) members
$$;

REVOKE ALL ON FUNCTION pgfeed.leave_wal FROM PUBLIC;
