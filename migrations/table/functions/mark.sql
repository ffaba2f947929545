-- Puts into the WAL, through the inbox and ahead of a statement's rows, what those rows do not say: the writer's context,
-- a description that has changed, and that the table which the statement names is no longer a partition.
CREATE OR REPLACE FUNCTION pgfeed.mark(tracked_name text, description text, named regclass) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    context text := coalesce(current_setting('pgfeed.context', true), '');
BEGIN
    -- The slot's reader needs no NOTIFY.
    PERFORM set_config('pgfeed.has_logged', 'on', true);
    IF context <> coalesce(current_setting('pgfeed.marked', true), '') THEN
        INSERT INTO pgfeed.inbox (op) VALUES ('context');
        PERFORM set_config('pgfeed.marked', context, true);
    END IF;
    IF description IS NOT NULL THEN
        INSERT INTO pgfeed.inbox (table_name, op, description) VALUES (tracked_name, 'described', description);
    END IF;
    IF named IS NOT NULL THEN
        INSERT INTO pgfeed.inbox (op, reason) SELECT 'detached', member::oid FROM pgfeed.members_of(named)
        WHERE NOT EXISTS (SELECT FROM pgfeed.tracked WHERE name = tracked_name AND relation = coalesce(pg_partition_root(named), named));
    END IF;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.mark FROM PUBLIC;
