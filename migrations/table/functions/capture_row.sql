-- Logs any change, with SQL that it writes for this one row. Without a description,
-- as after a restore, it keeps the columns that have the given names.
CREATE OR REPLACE FUNCTION pgfeed.capture_row(
    table_name text, description jsonb, names text[], layout text[], monetary text, leaf regclass, op text,
    old_row record, new_row record, new_ctid tid, new_cmin cid, new_xmax xid
) RETURNS void LANGUAGE plpgsql SET row_security = off SET enable_seqscan = off SET jit = off
SET TimeZone = 'UTC' SET DateStyle = 'ISO, MDY' SET IntervalStyle = 'postgres'
SET bytea_output = 'hex' SET extra_float_digits = 1 SET lc_monetary = 'C'
AS $$
DECLARE
    root regclass := coalesce(pg_partition_root(leaf), leaf);
    -- A partition that another role has made can be read only through its table.
    may_read boolean := has_table_privilege(leaf, 'SELECT');
    old_key json;
    new_key json;
    old_data json;
    new_data json;
    standing_sql text;
    standing json;
    standing_cmin cid;
    standing_xmax xid;
    is_current boolean;
BEGIN
    BEGIN
        PERFORM set_config('lc_monetary', monetary, true);
        description := coalesce(description, pgfeed.describe(root, pgfeed.restored_numbers(root, names, layout)));
        IF description ->> 'key' IS NULL THEN
            RAISE 'it has no primary key, or a deferrable one';
        END IF;
        EXECUTE format('SELECT %s, %s',
            CASE op WHEN 'insert' THEN 'NULL, NULL' ELSE pgfeed.spell_key(description, '($1)') || ', ' || pgfeed.spell_row(description, '($1)') END,
            CASE op WHEN 'delete' THEN 'NULL, NULL' ELSE pgfeed.spell_key(description, '($2)') || ', ' || pgfeed.spell_row(description, '($2)') END)
            INTO old_key, old_data, new_key, new_data USING old_row, new_row;
        IF old_key IS NOT NULL AND description -> 'has_virtual' = 'true' THEN
            EXECUTE format('SELECT %s FROM (%s) r', pgfeed.spell_row(description, 'r'), pgfeed.spell_virtual(leaf, '($1)')) INTO old_data USING old_row;
        END IF;
        IF old_key::text = new_key::text THEN
            old_key := NULL;
        ELSIF op = 'update' THEN
            op := 'insert';
        END IF;

        -- A trigger or function of the writer's may have changed the row again
        -- before this one fires, and that change is logged already.
        standing_sql := format('SELECT %s, r.cmin, r.xmax FROM %s r WHERE %s AND %s::text = $2',
            pgfeed.spell_row(description, 'r'), CASE WHEN may_read THEN 'ONLY ' || leaf ELSE root::text END,
            pgfeed.spell_match(description, '($1)'), pgfeed.spell_key(description, 'r'));
        IF old_key IS NOT NULL THEN
            EXECUTE standing_sql INTO standing, standing_cmin, standing_xmax USING old_row, old_key::text;
            -- A row that this same statement moved onto the key is logged next.
            IF (standing_cmin = new_cmin AND standing_xmax = 0 AND new_xmax = 0) IS TRUE THEN
                standing := NULL;
            END IF;
        END IF;
        IF new_key IS NOT NULL THEN
            is_current := new_xmax = 0;
            IF NOT is_current AND may_read THEN
                -- It may only be locked. Asking by address takes no predicate lock that could fail a serializable writer.
                EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s WHERE ctid = $1)', leaf) INTO is_current USING new_ctid;
            END IF;
            -- A trigger's row lacks the values of virtual columns.
            IF NOT is_current OR description -> 'has_virtual' = 'true' THEN
                EXECUTE standing_sql INTO new_data, standing_cmin, standing_xmax USING new_row, new_key::text;
            END IF;
            IF new_data IS NULL AND op = 'update' THEN
                old_key := new_key;
            END IF;
        END IF;
    EXCEPTION WHEN transaction_rollback THEN
        RAISE;
    WHEN OTHERS THEN
        RAISE WARNING 'pgfeed cannot log a change to %, and tells its clients of a loss: %', root, SQLERRM;
        -- Postgres's message might quote a value, so clients get only its code.
        INSERT INTO pgfeed.inbox (table_name, op, reason) VALUES (table_name, 'reset', CASE
            WHEN description ->> 'key' IS NULL THEN 'it was written while it had no primary key'
            ELSE format('a change could not be logged (SQLSTATE %s; see the database''s log)', SQLSTATE) END);
        RETURN;
    END;

    -- A filter that only the old row passes must hear that it has gone, whatever has its key now. If that was just
    -- logged as an insert, the old row goes with it. At SERIALIZABLE, looking for that could make the writer fail.
    IF standing IS NOT NULL AND current_setting('transaction_isolation') <> 'serializable' THEN
        UPDATE pgfeed.inbox i SET old = old_data
        WHERE i.op = 'insert' AND i.old IS NULL AND i.data::text = standing::text AND i.ctid = (
            SELECT r.ctid FROM (SELECT ctid, * FROM pgfeed.inbox WHERE xact = pg_current_xact_id() AND xact_run = pg_postmaster_start_time() ORDER BY id DESC LIMIT 100) r
            WHERE r.table_name = capture_row.table_name AND r.key::text = old_key::text ORDER BY r.id DESC LIMIT 1);
        old_key := CASE WHEN NOT FOUND THEN old_key END;
    END IF;
    IF old_key IS NOT NULL THEN
        INSERT INTO pgfeed.inbox (table_name, origin, op, key, data, old, description)
        VALUES (table_name, leaf, CASE WHEN standing IS NULL THEN 'delete' ELSE 'update' END, old_key, standing, old_data, description);
    END IF;
    IF new_data IS NOT NULL THEN
        INSERT INTO pgfeed.inbox (table_name, origin, op, key, data, old, description)
        VALUES (table_name, leaf, op, new_key, new_data, CASE op WHEN 'update' THEN old_data END, description);
    END IF;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.capture_row FROM PUBLIC;
