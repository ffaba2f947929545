-- +goose Up

-- Each table has a trigger function of its own, whose SQL names its columns. That
-- function logs the usual change, and leaves every other to capture_row.

-- Logs any change, with SQL that it writes for this one row. Without a description,
-- as after a restore, it keeps the columns that have the given names.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.capture_row(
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
-- +goose StatementEnd

CREATE FUNCTION pgfeed.capture_function(table_name text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT 'pgfeed.capture_' || left(encode(sha256(convert_to(table_name, 'UTF8')), 'hex'), 32)
$$;

-- Writes a table's trigger function for its stored description. It belongs to whoever
-- ran the migrations, as pgfeed.capture does, whichever role tracks the table.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.write_capture(t pgfeed.tracked) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $write$
DECLARE
    d jsonb := t.description;
    present text := format('pgfeed.describe_once(%L::regclass, %L, %L)', t.relation::oid, t.column_numbers, pgfeed.installation());
    -- Where all columns are kept, the SQL names only the key's, and so outlasts most DDL.
    needed jsonb := d - 'version' - CASE WHEN t.column_numbers IS NULL THEN 'columns' ELSE '' END || '{"has_virtual": false}';
    is_current text := format('is_current := EXISTS (SELECT FROM ONLY %s r WHERE r.ctid = NEW.ctid)', d ->> 'name');
    is_put_back text := format('is_put_back := EXISTS (SELECT FROM ONLY %s r WHERE %s)', d ->> 'name', pgfeed.spell_match(d, 'OLD'));
    settings text := (
        SELECT string_agg(format('SET %s = %L', name, value), ' ') FROM (VALUES
            ('TimeZone', 'UTC'), ('DateStyle', 'ISO, MDY'), ('IntervalStyle', 'postgres'),
            ('bytea_output', 'hex'), ('extra_float_digits', '1'), ('lc_monetary', t.lc_monetary)
        ) pinned (name, value) WHERE name = ANY ((d ->> 'settings')::text[]));
    usual text;
BEGIN
    -- Static SQL cannot name the partition, and would lock all of them.
    IF (SELECT relkind = 'p' FROM pg_class WHERE oid = t.relation) THEN
        is_current := 'EXECUTE format(''SELECT EXISTS (SELECT FROM ONLY %s WHERE ctid = $1)'', TG_RELID::regclass) INTO is_current USING NEW.ctid';
        is_put_back := format('EXECUTE ''SELECT EXISTS (SELECT FROM ONLY '' || TG_RELID::regclass || %L INTO is_put_back USING OLD',
                              ' r WHERE ' || pgfeed.spell_match(d, '($1)') || ')');
    END IF;
    -- Each statement here costs the writer for every row. A deleted row is looked up only
    -- if the transaction has logged an insert or an update, which might have put it back.
    usual := CASE WHEN d ->> 'key' IS NULL THEN 'NULL;' ELSE format($$
        IF TG_OP <> 'DELETE' AND %1$s @> %2$L AND (TG_OP = 'INSERT' OR %9$s) THEN
            row_key := %4$s;
            new_data := %6$s;
            IF NEW.xmax = 0 AND TG_OP = 'INSERT' THEN
                op := 'insert';
            ELSIF NEW.xmax = 0 THEN
                old_data := %5$s;
                op := 'update';
            ELSE
                %7$s;
                old_data := CASE WHEN TG_OP = 'UPDATE' THEN %5$s END;
                op := CASE WHEN is_current THEN lower(TG_OP COLLATE "C") END;
            END IF;
        ELSIF TG_OP = 'DELETE' AND %1$s @> %2$L THEN
            row_key := %3$s;
            old_data := %5$s;
            IF current_setting('pgfeed.has_written', true) = 'on' THEN
                %8$s;
                op := CASE WHEN NOT is_put_back AND NOT row_security_active(TG_RELID) THEN 'delete' END;
            ELSE
                op := 'delete';
            END IF;
        END IF;$$,
        present, needed, pgfeed.spell_key(d, 'OLD'), pgfeed.spell_key(d, 'NEW'), pgfeed.spell_row(d, 'OLD'), pgfeed.spell_row(d, 'NEW'),
        is_current, is_put_back, pgfeed.spell_same_key(d)) END;

    EXECUTE format($$
        CREATE OR REPLACE FUNCTION %s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
        SET search_path = pg_catalog, pg_temp SET enable_seqscan = off %s AS %L$$,
        pgfeed.capture_function(t.name), settings, format($$
DECLARE
    row_key json;
    old_data json;
    new_data json;
    is_put_back boolean;
    is_current boolean;
    op text;
BEGIN
    IF TG_OP <> 'DELETE' AND current_setting('pgfeed.has_written', true) IS DISTINCT FROM 'on' THEN
        PERFORM set_config('pgfeed.has_written', 'on', true);
    END IF;
    BEGIN%1$s
    EXCEPTION WHEN transaction_rollback THEN
        RAISE;
    WHEN OTHERS THEN
        op := NULL;
    END;
    IF op IS NOT NULL THEN
        INSERT INTO pgfeed.inbox (table_name, origin, op, key, data, old, description)
        VALUES (%2$L, TG_RELID, op, row_key, new_data, old_data, nullif(%3$s, %4$L));
    ELSIF TG_OP = 'DELETE' THEN
        PERFORM pgfeed.capture_row(%2$L, %3$s, %5$L, %7$L, %6$L, TG_RELID, 'delete', OLD, OLD, NULL, NULL, NULL);
    ELSE
        PERFORM pgfeed.capture_row(%2$L, %3$s, %5$L, %7$L, %6$L, TG_RELID, lower(TG_OP COLLATE "C"), OLD, NEW, NEW.ctid, NEW.cmin, NEW.xmax);
    END IF;
    RETURN NULL;
END$$, ' ' || usual, t.name, present, d, t.columns, t.lc_monetary, t.layout));
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', pgfeed.capture_function(t.name));
END
$write$;
-- +goose StatementEnd

-- It runs for every row that is logged, and one expression, which is always NULL, costs half as much as PERFORM.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION pgfeed.table_notify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN pg_catalog.current_setting('max_prepared_transactions') <> '0' THEN NULL
                WHEN pg_catalog.pg_notify('pgfeed_table', '') IS NULL THEN NULL END;
END
$$;
-- +goose StatementEnd

REVOKE ALL ON FUNCTION pgfeed.capture_row, pgfeed.write_capture FROM PUBLIC;

-- +goose Down

-- +goose StatementBegin
DO $$
DECLARE
    written text;
BEGIN
    FOR written IN SELECT pgfeed.capture_function(name) FROM pgfeed.tracked LOOP
        EXECUTE format('DROP FUNCTION IF EXISTS %s CASCADE', written);
    END LOOP;
END
$$;
-- +goose StatementEnd
DROP FUNCTION pgfeed.write_capture, pgfeed.capture_function, pgfeed.capture_row;
