-- Logs any change, with SQL that it writes for this one row. Without a description,
-- as after a restore, it keeps the columns that have the given names.
--
-- A trigger or function of the writer's may have changed the row again before this one fires, and that change is logged already.
-- This one is then late, and comes with the row that stands, so that the server can put the two in order.
CREATE OR REPLACE FUNCTION pgfeed.capture_row(
    table_name text, description jsonb, names text[], layout text[], monetary text, leaf regclass, op text,
    old_row record, new_row record, new_ctid tid, new_cmin cid, new_xmax xid, old_ctid tid DEFAULT NULL, key_names text[] DEFAULT NULL
) RETURNS void LANGUAGE plpgsql SET row_security = off SET enable_seqscan = off SET jit = off
SET TimeZone = 'UTC' SET DateStyle = 'ISO, MDY' SET IntervalStyle = 'postgres'
SET bytea_output = 'hex' SET extra_float_digits = 1 SET lc_monetary = 'C'
AS $$
DECLARE
    root regclass := coalesce(pg_partition_root(leaf), leaf);
    -- A partition that another role has made can be read only through its table.
    may_read boolean := has_table_privilege(leaf, 'SELECT');
    row_sql text;
    standing_sql text;
    old_key text[];
    new_key text[];
    old_data json;
    new_data json;
    -- The addresses and versions are NULL if the trigger's own SQL has failed.
    may_be_replaced boolean := lower(op COLLATE "C") <> 'delete' AND (new_xmax = 0) IS NOT TRUE AND pgfeed.statement_has('rewrite');
    is_current boolean := true;
    -- These are the rows that stand at the old key and at the new one.
    put_back json;
    put_back_ctid tid;
    put_back_cmin cid;
    put_back_xmax xid;
    standing json;
    standing_ctid tid;
    bytes bigint;
BEGIN
    op := lower(op COLLATE "C");
    BEGIN
        PERFORM set_config('lc_monetary', monetary, true);
        description := coalesce(description, pgfeed.describe(root, pgfeed.restored_numbers(root, names, layout), pgfeed.column_numbers(root, key_names)));
        IF description ->> 'key' IS NULL THEN
            RAISE 'it has no key';
        END IF;
        row_sql := CASE WHEN description -> 'has_virtual' = 'true'
            THEN format('SELECT %s, %s FROM (%s) r', pgfeed.spell_key_values(description, 'r'), pgfeed.spell_row(description, 'r'), pgfeed.spell_virtual(root, description, '($1)'))
            ELSE format('SELECT %s, %s', pgfeed.spell_key_values(description, '($1)'), pgfeed.spell_row(description, '($1)')) END;
        IF op <> 'insert' THEN
            EXECUTE row_sql INTO old_key, old_data USING old_row;
        END IF;
        IF op <> 'delete' THEN
            EXECUTE row_sql INTO new_key, new_data USING new_row;
        END IF;
        IF old_key = new_key THEN
            old_key := NULL;
        ELSIF op = 'update' THEN
            op := 'insert';
        END IF;

        IF old_key IS NOT NULL AND pgfeed.statement_has('insert') OR may_be_replaced THEN
            standing_sql := format('SELECT %s, r.ctid, r.cmin, r.xmax FROM %s r WHERE %s AND %s COLLATE "C" = $1', pgfeed.spell_row(description, 'r'),
                CASE WHEN may_read THEN 'ONLY ' || leaf ELSE root::text END, pgfeed.spell_match(description, '$1'), pgfeed.spell_key_values(description, 'r'));
            IF old_key IS NOT NULL THEN
                EXECUTE standing_sql INTO put_back, put_back_ctid, put_back_cmin, put_back_xmax USING old_key;
                -- A row that this same statement moved onto the key is logged next.
                IF put_back_cmin = new_cmin AND put_back_xmax = 0 AND new_xmax = 0 THEN
                    SELECT NULL, NULL INTO put_back, put_back_ctid;
                END IF;
            END IF;
            IF may_be_replaced THEN
                -- It may only be locked.
                is_current := may_read AND new_ctid IS NOT NULL AND pgfeed.is_on_time((NULL, NULL, NULL, NULL, NULL, NULL, new_ctid, NULL, NULL), leaf, NULL);
            END IF;
            IF NOT is_current THEN
                EXECUTE standing_sql INTO standing, standing_ctid USING new_key;
                is_current := coalesce(standing_ctid = new_ctid, standing::text = new_data::text, false);
            END IF;
        END IF;

        SELECT sum(pg_column_size(part)) + coalesce(pg_column_size(new_key), pg_column_size(old_key)) INTO bytes FROM (VALUES (old_data), (new_data), (put_back), (standing)) parts (part);
        IF bytes > pgfeed.largest_change() THEN
            RAISE program_limit_exceeded USING MESSAGE = format('the change has %s bytes', bytes);
        END IF;
    EXCEPTION WHEN transaction_rollback THEN
        RAISE;
    WHEN OTHERS THEN
        RAISE WARNING 'pgfeed cannot log a change to %, and tells its clients of a loss: %', root, SQLERRM;
        -- Postgres's message might quote a value, so clients get only its code.
        INSERT INTO pgfeed.inbox (table_name, op, reason) VALUES (table_name, 'reset', CASE
            WHEN description ->> 'key' IS NULL THEN 'it was written while it had no primary key, or other key'
            WHEN SQLSTATE = '54000' THEN 'a change was too large to log; leave its large columns out with pgfeed track --columns'
            ELSE format('a change could not be logged (SQLSTATE %s; see the database''s log)', SQLSTATE) END);
        RETURN;
    END;

    PERFORM CASE WHEN op = 'insert' THEN pgfeed.note_logged('insert') END, CASE WHEN old_data IS NOT NULL THEN pgfeed.note_logged('rewrite') END;
    IF old_key IS NOT NULL THEN
        INSERT INTO pgfeed.inbox (table_name, origin, op, key, old, description, bytes, old_place, is_late, standing, standing_place)
        VALUES (table_name, leaf, 'delete', json_object(pgfeed.key_names(description), old_key), old_data, description, bytes,
                old_ctid, put_back IS NOT NULL, put_back, put_back_ctid);
    END IF;
    IF new_key IS NOT NULL THEN
        INSERT INTO pgfeed.inbox (table_name, origin, op, key, data, old, description, bytes, old_place, new_place, is_late, standing)
        VALUES (table_name, leaf, op, json_object(pgfeed.key_names(description), new_key), new_data, CASE op WHEN 'update' THEN old_data END, description, bytes,
                CASE op WHEN 'update' THEN old_ctid END, new_ctid, NOT is_current, CASE WHEN NOT is_current THEN standing END);
    END IF;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.capture_row FROM PUBLIC;
