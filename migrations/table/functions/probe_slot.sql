-- Describes the slot and the end of the WAL. If the WAL has gone beyond "fence_after", it also writes a fence:
-- a row of the inbox that makes the slot's reader append. All that had committed before is then in the log.
CREATE OR REPLACE FUNCTION pgfeed.probe_slot(fence_after numeric) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    -- Its columns differ between versions.
    slot jsonb := (SELECT to_jsonb(s) FROM pg_replication_slots s WHERE slot_name = pgfeed.slot_name());
    wal_end pg_lsn := CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END;
    -- A slot is also active while it is being made.
    is_read boolean := slot -> 'active' = 'true' AND slot ->> 'confirmed_flush_lsn' IS NOT NULL AND NOT pg_is_in_recovery();
    is_fenced boolean := is_read AND wal_end - '0/0' > fence_after;
BEGIN
    IF is_fenced THEN
        -- The slot sends only what is flushed. Nobody needs a NOTIFY of this.
        PERFORM set_config('synchronous_commit', 'local', true), set_config('pgfeed.has_logged', 'on', true);
        INSERT INTO pgfeed.inbox (op) VALUES ('fence');
    END IF;
    RETURN json_build_object(
        'name', pgfeed.slot_name(), 'exists', slot IS NOT NULL, 'is_active', slot -> 'active', 'is_read', is_read, 'is_fenced', is_fenced, 'stamp', pgfeed.slot_stamp(),
        'is_invalid', slot ->> 'wal_status' = 'lost' OR slot ->> 'invalidation_reason' IS NOT NULL, 'confirmed', (slot ->> 'confirmed_flush_lsn')::pg_lsn - '0/0',
        'wal_end', wal_end - '0/0', 'held_bytes', greatest(wal_end - (slot ->> 'restart_lsn')::pg_lsn, 0),
        'limit_bytes', pg_size_bytes(current_setting('max_slot_wal_keep_size')), 'wal_level', current_setting('wal_level'));
END
$$;

REVOKE ALL ON FUNCTION pgfeed.probe_slot FROM PUBLIC;
