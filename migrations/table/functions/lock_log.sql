-- Lets one transaction at a time change the log's state. Writers never take it.
CREATE OR REPLACE FUNCTION pgfeed.lock_log() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(8099555029236973570);
    -- A number that a client has seen must outlast a crash.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.lock_log FROM PUBLIC;
