-- A rollback would not bring the slot back, so it goes last. A server that is still running lets go of it within seconds.
DO $$
BEGIN
    PERFORM pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = 'pgfeed_' || datoid AND database = current_database();
EXCEPTION WHEN object_in_use THEN
    RAISE lock_not_available USING MESSAGE = SQLERRM;
WHEN insufficient_privilege THEN
    RAISE 'its replication slot is left, and holds WAL; run this again as a role with REPLICATION';
END
$$;
