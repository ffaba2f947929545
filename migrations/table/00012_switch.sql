-- +goose Up

-- The functions that servers and commands call keep their names, arguments and grants, so that those of format 1 work on.

SELECT pgfeed.lock_log();

-- Takes a step of at most "most" rows, and returns that number if it should be called again at once.
--
-- The setting pgfeed.audit lists the tables to audit afterwards. Unset, as by servers of format 1, it means all.
-- With "most" 0 there is no step, and the result is 1 if the audit has left something for one.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION pgfeed.sequence_changes(most integer) RETURNS integer LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    audited text[] := nullif(current_setting('pgfeed.audit', true), '');
BEGIN
    IF pg_is_in_recovery() THEN
        IF (SELECT greatest(head_at, noticed_at) < now() - interval '5 s' FROM pgfeed.log_state) THEN
            IF EXISTS (SELECT FROM pgfeed.inbox WHERE coalesce(written_at < now() - interval '5 s', true)) THEN
                RAISE 'commits wait on this standby; a pgfeed server must run on the primary';
            END IF;
        END IF;
        RETURN 0;
    END IF;
    IF most > 0 THEN
        IF pgfeed.take_step(most) THEN
            RETURN most;
        END IF;
    END IF;
    IF audited = '{}' THEN
        RETURN 0;
    END IF;
    RETURN CASE WHEN pgfeed.audit_tables(audited) THEN greatest(most, 1) ELSE 0 END;
END
$$;
-- +goose StatementEnd

-- Deletes up to "most" changes that are too old, and returns that number if it should be called again.
-- The floor moves first, and over whole transactions. So nobody starts within one, however many calls its rows take.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION pgfeed.prune_changes(most integer, retain interval) RETURNS integer LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off AS $$
DECLARE
    state pgfeed.log_state;
    last_old bigint := (SELECT local_seq FROM pgfeed.changes WHERE received_at <= (SELECT clock_timestamp() - retain) ORDER BY received_at DESC LIMIT 1);
    -- Rows that were put into the inbox by hand, as from a backup of it alone, may lie where no round searches.
    has_strays boolean := EXISTS (
        SELECT FROM pgfeed.inbox WHERE (SELECT ready_from IS NULL AND unsearched IS NULL FROM pgfeed.log_state)
        AND xact < (SELECT lower(unfinished)::text::xid8 FROM pgfeed.log_state));
    deleted integer;
BEGIN
    PERFORM pgfeed.lock_log();
    UPDATE pgfeed.log_state SET xact_run = NULL WHERE has_strays;
    SELECT * INTO STRICT state FROM pgfeed.log_state;
    last_old := least(last_old, CASE WHEN last_old = state.head THEN state.open_tx ELSE (SELECT tx FROM pgfeed.changes WHERE local_seq = last_old + 1) END - 1);
    IF last_old > state.kept_floor THEN
        UPDATE pgfeed.log_state
        SET (kept_floor, kept_floor_at, floor, floor_at) = (local_seq, received_at, greatest(floor, local_seq), greatest(floor_at, received_at))
        FROM pgfeed.changes WHERE only_row AND local_seq = last_old RETURNING kept_floor, kept_floor_at INTO state.kept_floor, state.kept_floor_at;
    END IF;

    DELETE FROM pgfeed.notices
    WHERE received_at = ANY (ARRAY(SELECT received_at FROM pgfeed.notices WHERE received_at < state.kept_floor_at ORDER BY received_at LIMIT most));
    DELETE FROM pgfeed.changes
    WHERE local_seq = ANY (ARRAY(SELECT local_seq FROM pgfeed.changes WHERE local_seq <= state.kept_floor ORDER BY local_seq LIMIT most));
    GET DIAGNOSTICS deleted = ROW_COUNT;
    RETURN deleted;
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION pgfeed.untrack(table_name text) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    leftover record;
BEGIN
    PERFORM pgfeed.lock_log();
    -- Going by the first argument also finds partitions that were detached.
    FOR leftover IN
        SELECT tgname, tgrelid::regclass FROM pg_trigger
        WHERE tgname IN ('_pgfeed_capture', '_pgfeed_truncate') AND tgparentid = 0
          AND position(convert_to(table_name, getdatabaseencoding()) || decode('00', 'hex') IN tgargs) = 1
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', leftover.tgname, leftover.tgrelid);
    END LOOP;
    PERFORM pgfeed.forget(name, 'it was untracked') FROM pgfeed.tracked WHERE name = table_name AND relation IS NOT NULL;
    UPDATE pgfeed.tracked SET columns = NULL WHERE name = table_name;
END
$$;
-- +goose StatementEnd

-- Returns the table's name in the log, which a rename does not change. It causes no loss if the table is tracked as asked.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION pgfeed.track(target regclass, typed_columns text[]) RETURNS text LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    class pg_class := (SELECT c FROM pg_class c WHERE oid = target);
    table_name text := format('%s.%I', class.relnamespace::regnamespace, class.relname);
    kept text[] := pgfeed.kept_columns(target, typed_columns);
    is_hypertable boolean;
    was_tracked boolean;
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
    -- Mending a table, or tracking the one that has taken its place, must not publish the columns that were left out.
    SELECT * INTO t FROM pgfeed.tracked WHERE name = table_name OR relation = target ORDER BY relation IS DISTINCT FROM target LIMIT 1;
    IF kept IS NULL AND (t.problem IS NOT NULL OR t.relation IS DISTINCT FROM target) THEN
        kept := pgfeed.kept_columns(target, t.columns);
    END IF;
    SELECT * INTO t FROM pgfeed.tracked WHERE relation = target;
    IF FOUND AND t.problem IS NULL AND t.column_numbers IS NOT DISTINCT FROM pgfeed.column_numbers(target, kept) THEN
        IF t.lc_monetary <> current_setting('lc_monetary') THEN
            UPDATE pgfeed.tracked SET lc_monetary = current_setting('lc_monetary') WHERE name = t.name RETURNING * INTO t;
            PERFORM pgfeed.write_capture(t);
        END IF;
        PERFORM pgfeed.upgrade_triggers(t.name);
        RETURN t.name;
    ELSIF FOUND AND NOT pgfeed.is_name_taken(t) THEN
        table_name := t.name;
    END IF;

    IF NOT pg_has_role(class.relowner, 'USAGE') THEN
        RAISE 'it belongs to the role %, and only its owner can track it', class.relowner::regrole;
    END IF;
    EXECUTE format('LOCK %s%s IN SHARE ROW EXCLUSIVE MODE', CASE class.relkind WHEN 'r' THEN 'ONLY ' END, target);
    PERFORM pgfeed.untrack(name) FROM pgfeed.tracked WHERE (name = table_name) <> (relation = target);
    was_tracked := EXISTS (SELECT FROM pgfeed.tracked WHERE name = table_name);
    INSERT INTO pgfeed.tracked (name) VALUES (table_name) ON CONFLICT DO NOTHING;
    UPDATE pgfeed.tracked
    SET (relation, columns, lc_monetary, installation, ignores_children, baseline_id)
      = (target, kept, current_setting('lc_monetary'), NULL, false, nextval('pgfeed.inbox_id_seq')),
        layout = NULL, column_numbers = pgfeed.column_numbers(target, kept), description = pgfeed.describe(target, pgfeed.column_numbers(target, kept))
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
    PERFORM pgfeed.snapshot(table_name, '{}', 0);
    RETURN table_name;
END
$$;
-- +goose StatementEnd

-- Moves a table from the trigger function of format 1 to its own. That takes its lock, so each table has a transaction to itself.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.upgrade_triggers(table_name text) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    t pgfeed.tracked;
BEGIN
    PERFORM pgfeed.lock_log();
    SELECT * INTO t FROM pgfeed.tracked WHERE name = table_name
    AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = '_pgfeed_capture' AND tgfoid = 'pgfeed.capture'::regproc);
    IF FOUND THEN
        EXECUTE format('LOCK %s%s IN SHARE ROW EXCLUSIVE MODE', CASE WHEN t.ignores_children THEN 'ONLY ' END, t.relation);
        PERFORM pgfeed.inspect(table_name);
        PERFORM pgfeed.attach_triggers(now) FROM pgfeed.tracked now WHERE name = table_name AND problem IS NULL;
    END IF;
END
$$;
-- +goose StatementEnd
REVOKE ALL ON FUNCTION pgfeed.upgrade_triggers FROM PUBLIC;

SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL jit = off;

-- The new audit takes each table as it is, so the old one has a last look. It comes first, since the new one may add triggers.
INSERT INTO pgfeed.inbox (table_name, op, reason)
SELECT name, 'reset', 'its partitions, triggers or key were changed' FROM pgfeed.tracked t JOIN pgfeed.inspected i USING (name)
WHERE i.shape <> t.shape OR i.home = t.home AND i.wear <> t.wear;
UPDATE pgfeed.tracked
SET (lc_monetary, ignores_children, old_after) = (current_setting('lc_monetary'), pgfeed.has_children(relation), (SELECT head FROM pgfeed.log_state));
SELECT pgfeed.inspect(name) FROM pgfeed.tracked;

-- A call of the old functions that is waiting for the lock now fails, on these or on the check, and is made again.
DROP FUNCTION pgfeed.audit, pgfeed.arm;
DROP VIEW pgfeed.inspected, pgfeed.members;
-- Such a call must miss a column and not this view, or its server would end streams for good, as if it had no log.
CREATE VIEW pgfeed.inspected AS SELECT;
ALTER TABLE pgfeed.tracked DROP shape, DROP wear, DROP home;
UPDATE pgfeed.log_state SET (kept_floor, kept_floor_at, lost_after, born_at, noticed_at) = (floor, floor_at, floor, began_at, head_at),
    cursor_secret = sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));
ALTER TABLE pgfeed.log_state ADD CHECK (floor = greatest(kept_floor, lost_after));

-- +goose Down

DROP FUNCTION pgfeed.upgrade_triggers;
-- The earlier migrations drop these.
CREATE VIEW pgfeed.members AS SELECT;
CREATE FUNCTION pgfeed.audit() RETURNS void LANGUAGE sql AS '';
CREATE FUNCTION pgfeed.arm() RETURNS void LANGUAGE sql AS '';
