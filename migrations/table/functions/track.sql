-- Returns the table's name in the log, which a rename does not change. It causes no loss if the table is tracked as asked, or only gains columns.
-- For the columns, NULL keeps the list that the table has, and {*} removes it. For the key, NULL keeps the one that it has.
CREATE OR REPLACE FUNCTION pgfeed.track(target regclass, typed_columns text[], typed_key text[] DEFAULT NULL) RETURNS text LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    class pg_class := (SELECT c FROM pg_class c WHERE oid = target);
    table_name text := format('%s.%I', class.relnamespace::regnamespace, class.relname);
    kept text[] := pgfeed.named_columns(target, nullif(typed_columns, '{*}'));
    chosen_key smallint[];
    -- It is logged with this key already, and with none but these columns.
    is_continued boolean;
    is_hypertable boolean;
    was_tracked boolean;
    earlier text[];
    t pgfeed.tracked;
BEGIN
    IF to_regclass('timescaledb_information.hypertables') IS NOT NULL THEN
        is_hypertable := EXISTS (SELECT FROM timescaledb_information.hypertables WHERE format('%I.%I', hypertable_schema, hypertable_name) = table_name);
    END IF;
    IF class.relkind NOT IN ('r', 'p') OR class.relnamespace::regnamespace::text IN ('pgfeed', 'pg_catalog') THEN
        RAISE 'it is not a table of yours';
    ELSIF class.relispartition THEN
        RAISE 'it is a partition; track %', pg_partition_root(target);
    ELSIF is_hypertable THEN
        RAISE 'it is a TimescaleDB hypertable, whose chunks are compressed and dropped without firing triggers';
    END IF;

    PERFORM pgfeed.lock_log();
    PERFORM pgfeed.inspect(name) FROM pgfeed.tracked WHERE name = table_name OR relation = target;
    -- The list also goes to a table that has taken the place of another.
    SELECT * INTO t FROM pgfeed.tracked WHERE name = table_name OR relation = target ORDER BY relation IS DISTINCT FROM target LIMIT 1;
    chosen_key := pgfeed.choose_key(target, typed_key, t.key_names);
    IF typed_columns IS NULL THEN
        kept := pgfeed.named_columns(target, t.columns);
    ELSE
        UPDATE pgfeed.tracked SET (former_names, taken_names) = ('{}', '{}') WHERE name = t.name AND former_names <> '{}';
        UPDATE pgfeed.tracked SET (mask, masked_before) = (NULL, NULL) WHERE name = t.name AND typed_columns = '{*}' AND mask IS NOT NULL;
    END IF;
    IF kept IS NOT NULL THEN
        kept := ARRAY(SELECT name FROM jsonb_to_recordset(pgfeed.describe(target, pgfeed.column_numbers(target, kept), chosen_key) -> 'columns') c (name text));
    END IF;

    SELECT * INTO t FROM pgfeed.tracked WHERE relation = target;
    is_continued := FOUND AND t.problem IS NULL AND t.key_numbers IS NOT DISTINCT FROM chosen_key AND (kept IS NULL OR t.columns <@ kept) IS TRUE;
    IF is_continued AND t.columns IS NOT DISTINCT FROM kept THEN
        IF t.lc_monetary <> current_setting('lc_monetary') THEN
            UPDATE pgfeed.tracked SET lc_monetary = current_setting('lc_monetary') WHERE name = t.name RETURNING * INTO t;
            PERFORM pgfeed.write_capture(t);
        END IF;
        PERFORM pgfeed.upgrade_triggers(t.name);
        RETURN pgfeed.apply_capture(t.name);
    ELSIF FOUND AND pgfeed.successor(t) IS NULL THEN
        table_name := t.name;
    END IF;

    earlier := (SELECT columns FROM pgfeed.tracked WHERE name = table_name);
    IF NOT pg_has_role(class.relowner, 'USAGE') THEN
        RAISE 'it belongs to the role %, and only its owner can track it', class.relowner::regrole;
    END IF;
    EXECUTE format('LOCK %s%s IN SHARE ROW EXCLUSIVE MODE', CASE class.relkind WHEN 'r' THEN 'ONLY ' END, target);
    PERFORM pgfeed.untrack(name) FROM pgfeed.tracked WHERE (name = table_name) <> (relation = target);

    -- With the table's lock, every change under the earlier list has been written by now.
    UPDATE pgfeed.tracked
    SET mask = CASE WHEN earlier <@ kept THEN CASE WHEN mask IS NOT NULL THEN ARRAY(SELECT DISTINCT unnest(mask || kept)) END ELSE kept END,
        masked_before = CASE WHEN earlier <@ kept THEN masked_before ELSE (SELECT greatest(clock_timestamp(), last_at) FROM pgfeed.log_head()) END
    WHERE name = table_name AND kept IS NOT NULL;
    IF is_continued THEN
        UPDATE pgfeed.tracked SET (columns, column_numbers) = (kept, pgfeed.column_numbers(target, kept)) WHERE name = table_name;
        PERFORM pgfeed.inspect(table_name);
        PERFORM pgfeed.upgrade_triggers(table_name);
        RETURN pgfeed.apply_capture(table_name);
    END IF;

    PERFORM pgfeed.leave_wal(table_name);
    was_tracked := EXISTS (SELECT FROM pgfeed.tracked WHERE name = table_name);
    INSERT INTO pgfeed.tracked (name) VALUES (table_name) ON CONFLICT DO NOTHING;
    UPDATE pgfeed.tracked
    SET (relation, is_wanted, columns, key_names, lc_monetary, installation, ignores_children, baseline_id, layout, former_names, taken_names)
      = (target, true, kept, pgfeed.column_names(target, chosen_key), current_setting('lc_monetary'), NULL, false, nextval('pgfeed.inbox_id_seq'), NULL, '{}', '{}'),
        description = pgfeed.describe(target, pgfeed.column_numbers(target, kept), chosen_key)
    WHERE name = table_name RETURNING * INTO t;
    IF was_tracked THEN
        INSERT INTO pgfeed.inbox (table_name, op, reason) VALUES (table_name, 'reset', 'it was tracked anew');
    END IF;
    PERFORM pgfeed.write_capture(t);
    PERFORM pgfeed.attach_triggers(t);
    PERFORM pgfeed.inspect(table_name);

    SELECT * INTO t FROM pgfeed.tracked WHERE name = table_name;
    IF t.problem IS NOT NULL THEN
        RAISE '%', t.problem;
    END IF;
    -- This fails if the functions' owner may not read every row, or cannot compare the key.
    PERFORM pgfeed.snapshot(table_name, '{}', 0, 0, '{}', 0);
    RETURN CASE WHEN pgfeed.slot_place() IS NULL THEN table_name ELSE pgfeed.apply_capture(table_name) END;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.track FROM PUBLIC;
