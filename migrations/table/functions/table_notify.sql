-- NOTIFY holds a lock of the whole cluster until its commit is durable, so only one committing writer at a time sends it.
-- All of them share another lock, by which the server that is woken knows to keep looking; see is_committing.
-- Neither lock is waited for. A writer that finds a server testing the shared one notifies too.
CREATE OR REPLACE FUNCTION pgfeed.table_notify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- One expression, which is always NULL, costs half as much as PERFORM.
    RETURN CASE WHEN pg_catalog.pg_try_advisory_xact_lock_shared(8099555029236973571) AND NOT pg_catalog.pg_try_advisory_xact_lock(8099555029236973572) THEN NULL
                WHEN pg_catalog.pg_notify('pgfeed_table', '') IS NULL THEN NULL END;
END
$$;
