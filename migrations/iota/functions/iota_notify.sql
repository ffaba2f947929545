-- Where the indexer notifies by itself, pgfeed listens to that and adds nothing.
CREATE OR REPLACE FUNCTION pgfeed.iota_notify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_trigger
                   WHERE tgrelid = TG_RELID AND tgname = 'checkpoint_committed_trigger'
                     AND (tgenabled = 'A' OR tgenabled = 'O' AND pg_catalog.current_setting('session_replication_role') <> 'replica'))
    THEN
        PERFORM pg_catalog.pg_notify('pgfeed_iota', NEW.sequence_number::text);
    END IF;
    RETURN NULL;
END
$$;
