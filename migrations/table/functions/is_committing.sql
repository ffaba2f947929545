-- Tells whether a writer is in the midst of its commit, and so may not notify; see table_notify.
CREATE OR REPLACE FUNCTION pgfeed.is_committing() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(8099555029236973571) THEN
        RETURN true;
    END IF;
    -- Only a rollback gives the lock back at once.
    RAISE SQLSTATE 'PF999';
EXCEPTION WHEN SQLSTATE 'PF999' THEN
    RETURN false;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.is_committing FROM PUBLIC;
