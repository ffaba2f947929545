-- Makes a member's triggers fire for replication too, and covers it against TRUNCATE. It leaves
-- a trigger that was disabled as it is. What it changes, the next audit does not take for a loss.
CREATE OR REPLACE FUNCTION pgfeed.complete_triggers(table_name text, target regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    was record;
BEGIN
    SELECT * INTO was FROM pgfeed.triggers_on(target, table_name);
    IF was.truncating IS NULL THEN
        EXECUTE format('CREATE OR REPLACE TRIGGER _pgfeed_truncate AFTER TRUNCATE ON %s EXECUTE FUNCTION pgfeed.capture(%L)', target, table_name);
    END IF;
    IF coalesce(was.truncating, 'O') = 'O' THEN
        EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER _pgfeed_truncate', target);
    END IF;
    IF was.capturing = 'O' THEN
        EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER _pgfeed_capture', target);
    END IF;
    UPDATE pgfeed.known_members k SET (capture_version, truncate_version) = (now.capture_version, now.truncate_version)
    FROM pgfeed.triggers_on(target, complete_triggers.table_name) now
    WHERE k.table_name = complete_triggers.table_name AND member = target AND file = (SELECT relfilenode FROM pg_class WHERE oid = target)
      AND (k.capture_version, k.truncate_version) IS NOT DISTINCT FROM (was.capture_version, was.truncate_version);
END
$$;

REVOKE ALL ON FUNCTION pgfeed.complete_triggers FROM PUBLIC;
