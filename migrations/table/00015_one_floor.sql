SELECT pg_advisory_xact_lock(8099555029236973570); -- See lock_log.

DROP VIEW IF EXISTS pgfeed.inspected;

-- The changes after floor and through head can be read, whatever losses lie between.
-- Servers of format 1 read began_at, and those of format 2 kept_floor. Neither checks the format, so this is what stops them.
DO $$
DECLARE
    was record;
BEGIN
    SELECT kept_floor, kept_floor_at, began_at INTO was FROM pgfeed.log_state;
    ALTER TABLE pgfeed.log_state DROP kept_floor, DROP kept_floor_at, DROP began_at, DROP lost_after, DROP IF EXISTS reach;
    INSERT INTO pgfeed.log_state (generation, born_at, floor, floor_at, head, head_at) VALUES (gen_random_uuid(), now(), 0, now(), 0, now()) ON CONFLICT DO NOTHING;
    -- The columns that came with format 2 are still NULL in a log of format 1.
    UPDATE pgfeed.log_state SET
        floor = coalesce(was.kept_floor, floor), floor_at = coalesce(was.kept_floor_at, floor_at),
        born_at = coalesce(born_at, was.began_at), noticed_at = coalesce(noticed_at, head_at),
        cursor_secret = coalesce(cursor_secret, sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())));
END
$$;
