-- Slots belong to the whole cluster, so each database has its own name.
CREATE OR REPLACE FUNCTION pgfeed.slot_name() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT 'pgfeed_' || oid FROM pg_database WHERE datname = current_database()
$$;

GRANT EXECUTE ON FUNCTION pgfeed.slot_name TO PUBLIC;
