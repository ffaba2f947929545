-- Each table has a trigger function of its own, whose SQL names its columns. That
-- function logs the usual change, and leaves every other to capture_row.
-- Writers run it during an upgrade too, so whatever it calls must keep its signature.
--
-- Writes a table's trigger function for its stored description. It belongs to whoever
-- ran the migrations, as pgfeed.capture does, whichever role tracks the table.
CREATE OR REPLACE FUNCTION pgfeed.write_capture(t pgfeed.tracked) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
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

REVOKE ALL ON FUNCTION pgfeed.write_capture FROM PUBLIC;
