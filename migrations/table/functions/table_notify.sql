-- NOTIFY would make PREPARE TRANSACTION fail, so where that is enabled there is none.
-- It runs for every row that is logged, and one expression, which is always NULL, costs half as much as PERFORM.
CREATE OR REPLACE FUNCTION pgfeed.table_notify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN pg_catalog.current_setting('max_prepared_transactions') <> '0' THEN NULL
                WHEN pg_catalog.pg_notify('pgfeed_table', '') IS NULL THEN NULL END;
END
$$;
