-- Each tracked table's triggers go with its function.
DO $$
DECLARE
    written regproc;
BEGIN
    FOR written IN SELECT oid FROM pg_proc WHERE pronamespace = 'pgfeed'::regnamespace AND proname ~ '^capture_[0-9a-f]{32}(_fit|_row|_mark)?$' LOOP
        EXECUTE format('DROP FUNCTION IF EXISTS %s CASCADE', written);
    END LOOP;
END
$$;

-- Earlier formats have these.
DROP VIEW IF EXISTS pgfeed.inspected, pgfeed.members, pgfeed.key_columns;
DROP FUNCTION IF EXISTS pgfeed.key_sql, pgfeed.data_sql, pgfeed.standing_sql, pgfeed.audit, pgfeed.arm;

DROP FUNCTION IF EXISTS pgfeed.take_step, pgfeed.number_transactions, pgfeed.log_loss, pgfeed.log_schema, pgfeed.spell_same_key, pgfeed.kept_columns, pgfeed.is_name_taken, pgfeed.types_digest;
-- A table cannot be dropped while its deferred triggers are pending.
SET CONSTRAINTS ALL IMMEDIATE;
DROP TABLE IF EXISTS pgfeed.ready, pgfeed.notices, pgfeed.old_changes;

DROP TABLE IF EXISTS pgfeed.wal_members, pgfeed.known_members, pgfeed.log_state, pgfeed.changes, pgfeed.inbox, pgfeed.tracked;
DROP TYPE IF EXISTS pgfeed.captured;
