-- The payload is constant, so Postgres folds the notifications of one commit into one.
CREATE OR REPLACE FUNCTION pgfeed.indexer_notify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.pg_notify('pgfeed_indexer', '');
    RETURN NULL;
END
$$;
