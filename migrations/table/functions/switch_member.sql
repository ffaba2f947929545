-- Moves a table or a partition from its trigger to the WAL, or back. With its lock, each transaction that writes it has just one of the two.
-- The row trigger stays, disabled, and on a partitioned table enabled. So a new partition is logged from its first row.
-- The trigger _pgfeed_mark has the replica identity that it found as its arguments, where a dump keeps it too.
CREATE OR REPLACE FUNCTION pgfeed.switch_member(tracked_name text, target regclass, to_wal boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    class pg_class;
    was record;
    earlier_version text;
    found_identity text[];
BEGIN
    SELECT * INTO class FROM pg_class WHERE oid = target;
    IF NOT pg_has_role(class.relowner, 'USAGE') THEN
        RAISE '% has been given to the role %; run this as a superuser, or give the table back or GRANT % TO % first',
            target, class.relowner::regrole, class.relowner::regrole, quote_ident(current_user);
    ELSIF FOUND THEN
        EXECUTE format('LOCK ONLY %s', target);
    END IF;
    earlier_version := (SELECT capture_version FROM pgfeed.triggers_on(target, tracked_name));
    -- It may have been another table's partition, which no audit has seen go.
    PERFORM pgfeed.note_doubts(table_name), pgfeed.switch_member(table_name, target, false) FROM pgfeed.wal_members
    WHERE member = target AND table_name <> tracked_name AND until_lsn IS NULL
      AND NOT EXISTS (SELECT FROM pgfeed.wal_members WHERE member = target AND table_name = tracked_name AND until_lsn IS NULL);
    SELECT * INTO class FROM pg_class WHERE oid = target;
    SELECT * INTO was FROM pgfeed.triggers_on(target, tracked_name);
    IF was.entry IS NULL OR NOT to_wal THEN
        PERFORM FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = target AND pubname = 'pgfeed_tables';
        IF FOUND THEN
            EXECUTE format('ALTER PUBLICATION pgfeed_tables DROP TABLE ONLY %s', target);
        END IF;
    END IF;

    IF to_wal THEN
        IF was.marking IS NULL THEN
            EXECUTE format('CREATE TRIGGER _pgfeed_mark BEFORE INSERT OR UPDATE OR DELETE ON %s EXECUTE FUNCTION %s_mark(%L, %L, %L)',
                target, pgfeed.capture_function(tracked_name), tracked_name, class.relreplident,
                coalesce((SELECT relname FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = target AND indisreplident), ''));
        END IF;
        EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER _pgfeed_mark, REPLICA IDENTITY FULL', target);
        IF class.relkind = 'r' AND was.capturing IS NOT NULL THEN
            EXECUTE format('ALTER TABLE ONLY %s DISABLE TRIGGER _pgfeed_capture', target);
        END IF;
        IF class.relkind = 'r' AND was.entry IS NULL THEN
            EXECUTE format('ALTER PUBLICATION pgfeed_tables ADD TABLE ONLY %s', target);
        END IF;
        INSERT INTO pgfeed.wal_members SELECT target, tracked_name, pgfeed.installation(), pg_current_wal_insert_lsn()
        WHERE NOT EXISTS (SELECT FROM pgfeed.wal_members WHERE member = target AND table_name = tracked_name AND until_lsn IS NULL);
    ELSE
        IF was.marking IS NOT NULL THEN
            found_identity := (SELECT pgfeed.trigger_arguments(tgargs) FROM pg_trigger WHERE tgrelid = target AND tgname = '_pgfeed_mark');
            EXECUTE format('DROP TRIGGER _pgfeed_mark ON %s', target);
        END IF;
        IF was.marking IS NOT NULL AND was.capturing IS NOT NULL THEN
            EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER _pgfeed_capture', target);
        END IF;
        IF class.relreplident = 'f' AND found_identity[2] <> 'f' THEN
            EXECUTE format('ALTER TABLE ONLY %s REPLICA IDENTITY %s', target, coalesce(
                CASE found_identity[2] WHEN 'n' THEN 'NOTHING' END,
                (SELECT format('USING INDEX %I', relname) FROM pgfeed.key_index(target) k JOIN pg_class c ON c.oid = k.index WHERE relname = found_identity[3]), 'DEFAULT'));
        END IF;
        -- After a restore, the log's place may be in a longer WAL than this one.
        UPDATE pgfeed.wal_members SET until_lsn = greatest(pg_current_wal_insert_lsn(), '0/0'::pg_lsn + (pgfeed.slot_place() ->> 'lsn')::numeric)
        WHERE member = target AND table_name = tracked_name AND until_lsn IS NULL;
    END IF;
    -- This transaction may write it both before and after.
    INSERT INTO pgfeed.inbox (op, reason) SELECT 'moved', target::oid WHERE pgfeed.slot_place() IS NOT NULL;
    -- What has changed here is no loss. What had changed before still is.
    UPDATE pgfeed.known_members k SET capture_version = now.capture_version FROM pgfeed.triggers_on(target, tracked_name) now
    WHERE k.table_name = tracked_name AND member = target AND k.capture_version = earlier_version;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.switch_member FROM PUBLIC;
