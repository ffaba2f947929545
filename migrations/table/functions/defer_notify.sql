-- Is true for a transaction's first row in the inbox, so that table_notify runs once, as that transaction commits.
--
-- NOTIFY would make PREPARE TRANSACTION fail, so where that is enabled there is none.
CREATE OR REPLACE FUNCTION pgfeed.defer_notify() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF pg_catalog.current_setting('pgfeed.has_logged', true) = 'on' THEN
        RETURN false;
    ELSIF pg_catalog.set_config('pgfeed.has_logged', 'on', true) IS NULL OR pg_catalog.current_setting('max_prepared_transactions') <> '0' THEN
        RETURN false;
    END IF;
    -- A deferred trigger would fail a security-restricted operation, such as a subscription's writes. UNLISTEN is the cheapest test for one.
    BEGIN
        UNLISTEN pgfeed_nothing;
        RETURN true;
    EXCEPTION WHEN insufficient_privilege THEN
        PERFORM pg_catalog.pg_notify('pgfeed_table', '');
        RETURN false;
    END;
END
$$;

GRANT EXECUTE ON FUNCTION pgfeed.defer_notify TO PUBLIC;
