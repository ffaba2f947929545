-- Returns the members in the WAL whose rows could reach the wrong clients, since they may have been written without the trigger _pgfeed_mark.
-- A foreign one has become part of another table, through which it is written. The others matter only with a list of columns:
-- the WAL has columns by name, and one that the list hides may have been given a listed name.
CREATE OR REPLACE FUNCTION pgfeed.find_doubts(t pgfeed.tracked) RETURNS TABLE (doubted regclass, has_left boolean) LANGUAGE plpgsql STABLE AS $$
DECLARE
    listed regclass[] := ARRAY(
        SELECT member FROM pgfeed.wal_members WHERE table_name = t.name AND until_lsn IS NULL AND EXISTS (SELECT FROM pg_class WHERE oid = member));
    adopted regclass[] := ARRAY(SELECT member FROM unnest(listed) member, pg_inherits WHERE inhrelid = member AND inhparent <> ALL (listed));
    gone regclass[] := ARRAY(SELECT member FROM unnest(adopted) top, pgfeed.members_of(top) WHERE top <> t.relation EXCEPT SELECT member FROM pgfeed.members_of(t.relation) WHERE adopted <> '{}');
BEGIN
    IF t.columns IS NOT NULL AND (t.relation = ANY (adopted) OR EXISTS (
        SELECT FROM pgfeed.known_members k, pgfeed.triggers_on(k.member, t.name) now
        WHERE k.table_name = t.name AND k.member = ANY (listed) AND (now.capture_version IS DISTINCT FROM k.capture_version OR coalesce(marking, 'D') IN ('D', 'R'))))
    THEN
        RETURN QUERY SELECT member, member = ANY (gone) FROM unnest(listed) member;
    ELSE
        RETURN QUERY SELECT member, true FROM unnest(gone) member;
    END IF;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.find_doubts FROM PUBLIC;
