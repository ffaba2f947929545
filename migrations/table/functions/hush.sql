-- Pauses a server under a flood of commits. Meanwhile it stands in for the one writer that notifies, so that no other does; see table_notify.
CREATE OR REPLACE FUNCTION pgfeed.hush(millis integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    period integer := least(greatest(millis, 1), 100);
    until timestamptz := clock_timestamp() + period * interval '1 ms';
BEGIN
    PERFORM set_config('lock_timeout', period::text, true), set_config('synchronous_commit', 'off', true);
    PERFORM pg_advisory_xact_lock(8099555029236973572);
    PERFORM pg_sleep_until(until), pg_notify('pgfeed_table', '');
EXCEPTION WHEN lock_not_available THEN
    -- Another server has had it all along, or a commit that waits.
    RETURN;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.hush FROM PUBLIC;
