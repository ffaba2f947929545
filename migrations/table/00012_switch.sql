SELECT pg_advisory_xact_lock(8099555029236973570); -- See lock_log.

-- The new audit takes each table as it finds it, so that of format 1 has a last look.
DO $$
DECLARE
    lost text[];
    orders jsonb;
BEGIN
    IF to_regclass('pgfeed.inspected') IS NOT NULL THEN
        lost := ARRAY(SELECT name FROM pgfeed.tracked t JOIN pgfeed.inspected i USING (name) WHERE i.shape <> t.shape OR i.home = t.home AND i.wear <> t.wear);
        DROP VIEW pgfeed.inspected, pgfeed.members;
    END IF;
    -- The transaction that tracked a table wrote both its row and its trigger.
    SELECT jsonb_object_agg(name, -age(t.xmin)) INTO orders
    FROM pgfeed.tracked t JOIN pg_trigger g ON tgrelid = relation AND tgname = '_pgfeed_capture' AND g.xmin = t.xmin;

    DROP FUNCTION IF EXISTS pgfeed.audit(), pgfeed.arm(text);
    ALTER TABLE pgfeed.tracked DROP shape, DROP wear, DROP home;

    INSERT INTO pgfeed.inbox (table_name, op, reason) SELECT unnest(lost), 'reset', 'its partitions, triggers or key were changed';
    UPDATE pgfeed.tracked SET
        tracked_order = coalesce(tracked_order, (orders ->> name)::bigint), lc_monetary = current_setting('lc_monetary'),
        ignores_children = EXISTS (SELECT FROM pg_inherits JOIN pg_class c ON c.oid = inhparent WHERE inhparent = relation AND relkind = 'r'),
        old_after = (SELECT head FROM pgfeed.log_state);
END
$$;
