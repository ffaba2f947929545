-- +goose Up

-- Lets one transaction at a time change the log's state. Writers never take it.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.lock_log() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(8099555029236973570);
    -- A number that a client has seen must outlast a crash.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END
$$;
-- +goose StatementEnd

-- Makes a table's triggers fire for replication too, and covers new partitions
-- against TRUNCATE. It leaves a trigger that was disabled as it is.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.arm(table_name text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    m record;
BEGIN
    FOR m IN SELECT member::regclass, capturing, emptying, owner, needs_grant FROM pgfeed.members WHERE name = table_name LOOP
        IF m.needs_grant THEN
            EXECUTE format('GRANT EXECUTE ON FUNCTION pgfeed.capture TO %s', m.owner);
        END IF;
        IF m.emptying IS NULL THEN
            EXECUTE format('CREATE TRIGGER _pgfeed_truncate AFTER TRUNCATE ON %s EXECUTE FUNCTION pgfeed.capture(%L)', m.member, table_name);
        END IF;
        IF coalesce(m.emptying, 'O') = 'O' THEN
            EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER _pgfeed_truncate', m.member);
        END IF;
        IF m.capturing = 'O' THEN
            EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER _pgfeed_capture', m.member);
        END IF;
    END LOOP;
END
$$;
-- +goose StatementEnd

-- Asks for a new generation if the catalog shows that rows may have gone unlogged.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.audit() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    seen record;
BEGIN
    FOR seen IN
        SELECT t.name, t.relation, i.mendable AND i.problem IS NULL AS mendable FROM pgfeed.tracked t JOIN pgfeed.inspected i USING (name)
        WHERE i.mendable AND i.problem IS NULL OR (i.shape, i.wear, i.home) IS DISTINCT FROM (t.shape, t.wear, t.home)
    LOOP
        IF seen.mendable THEN
            BEGIN
                -- Without waiting, so that no writer queues behind it. The next audit tries again.
                EXECUTE format('LOCK %s IN SHARE ROW EXCLUSIVE MODE NOWAIT', seen.relation);
                PERFORM pgfeed.arm(seen.name);
            EXCEPTION WHEN OTHERS THEN NULL;
            END;
        END IF;
        WITH changed AS (
            UPDATE pgfeed.tracked t
            SET (shape, wear, home, problem, relation) = (i.shape, i.wear, i.home, i.problem, CASE WHEN NOT i.dropped THEN t.relation END)
            FROM pgfeed.inspected i JOIN pgfeed.tracked was USING (name)
            WHERE i.name = seen.name AND t.name = i.name AND (i.shape, i.wear, i.home) IS DISTINCT FROM (was.shape, was.wear, was.home)
            RETURNING i.shape <> was.shape OR i.home = was.home AS lost
        )
        INSERT INTO pgfeed.inbox (op) SELECT 'reset' FROM changed WHERE lost;
    END LOOP;
END
$$;
-- +goose StatementEnd

-- Numbers the oldest committed changes, and returns how many it took from the inbox.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.sequence_changes(most integer) RETURNS integer LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    tick CONSTANT interval := '1 microsecond';
    state pgfeed.log_state;
    taken_count integer;
    numbered_count integer;
    renewed boolean;
BEGIN
    PERFORM pgfeed.lock_log();
    PERFORM pgfeed.audit();
    SELECT * INTO STRICT state FROM pgfeed.log_state;
    state.head_at := greatest(clock_timestamp(), state.head_at + tick);

    WITH taken AS (
        DELETE FROM pgfeed.inbox WHERE id = ANY (ARRAY(SELECT id FROM pgfeed.inbox ORDER BY id LIMIT most)) RETURNING *
    ), cut AS (
        -- A change from a partition that has since gone is a loss, and the TRUNCATE of one is not.
        SELECT max(id) AS id FROM taken
        WHERE CASE op WHEN 'reset' THEN origin IS NULL OR origin::oid IN (SELECT member FROM pgfeed.members)
                      ELSE (table_name, origin::oid) NOT IN (SELECT name, member FROM pgfeed.members) END
    ), numbered AS (
        INSERT INTO pgfeed.changes
        SELECT state.head + row_number() OVER by_id, state.head_at + row_number() OVER by_id * tick, table_name, op, key, data
        FROM taken WHERE op <> 'reset' AND id > coalesce((SELECT id FROM cut), 0) WINDOW by_id AS (ORDER BY id)
        RETURNING 1
    )
    SELECT (SELECT count(*) FROM taken), (SELECT count(*) FROM numbered), (SELECT id IS NOT NULL FROM cut)
    INTO taken_count, numbered_count, renewed;

    IF renewed THEN
        UPDATE pgfeed.log_state SET (generation, began_at, floor, floor_at) = (gen_random_uuid(), state.head_at, head, state.head_at) WHERE only_row;
    END IF;
    IF renewed OR numbered_count > 0 THEN
        UPDATE pgfeed.log_state SET (head, head_at) = (head + numbered_count, state.head_at + numbered_count * tick) WHERE only_row;
    END IF;
    RETURN taken_count;
END
$$;
-- +goose StatementEnd

-- Deletes the oldest changes that are too old or of a past generation, and returns how many.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.prune_changes(most integer, retain interval) RETURNS integer LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off
AS $$
DECLARE
    through timestamptz;
    gone record;
BEGIN
    PERFORM pgfeed.lock_log();
    SELECT greatest(floor_at, clock_timestamp() - retain) INTO through FROM pgfeed.log_state;
    WITH deleted AS (
        DELETE FROM pgfeed.changes
        WHERE local_seq = ANY (ARRAY(SELECT local_seq FROM pgfeed.changes WHERE received_at <= through ORDER BY received_at LIMIT most))
        RETURNING local_seq, received_at
    )
    SELECT count(*) AS count, max(local_seq) AS seq, max(received_at) AS at INTO gone FROM deleted;
    UPDATE pgfeed.log_state SET (floor, floor_at) = (gone.seq, gone.at) WHERE gone.seq > floor;
    RETURN gone.count;
END
$$;
-- +goose StatementEnd

REVOKE ALL ON FUNCTION pgfeed.lock_log, pgfeed.arm, pgfeed.audit, pgfeed.sequence_changes, pgfeed.prune_changes FROM PUBLIC;

-- +goose Down

DROP FUNCTION pgfeed.prune_changes, pgfeed.sequence_changes, pgfeed.audit, pgfeed.arm, pgfeed.lock_log;
