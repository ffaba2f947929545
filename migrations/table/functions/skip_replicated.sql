-- A subscription that brings both a table and the inbox, as after pg_createsubscriber, has each change logged already.
CREATE OR REPLACE FUNCTION pgfeed.skip_replicated() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE WHEN NOT EXISTS (
        SELECT FROM pg_subscription_rel inbox JOIN pg_subscription_rel own USING (srsubid)
        WHERE inbox.srrelid = TG_RELID AND (own.srrelid = NEW.origin OR own.srrelid IN (SELECT pg_partition_ancestors(NEW.origin)))) THEN NEW END;
END
$$;

-- The rows that a subscription brings come at depth 0. Ordinary writers never fire it.
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'pgfeed.inbox'::regclass AND tgname = 'skip_replicated') THEN
        CREATE TRIGGER skip_replicated BEFORE INSERT ON pgfeed.inbox FOR EACH ROW WHEN (pg_trigger_depth() > 0) EXECUTE FUNCTION pgfeed.skip_replicated();
        ALTER TABLE pgfeed.inbox ENABLE REPLICA TRIGGER skip_replicated;
    END IF;
END
$$;
