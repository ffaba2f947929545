SELECT pg_advisory_xact_lock(8099555029236973570); -- See lock_log.

DROP VIEW IF EXISTS pgfeed.inspected;
DROP FUNCTION IF EXISTS pgfeed.take_step, pgfeed.number_transactions, pgfeed.find_transactions, pgfeed.log_loss, pgfeed.log_schema;

-- 00017 converts these rows.
ALTER TABLE pgfeed.changes RENAME TO old_changes;
ALTER INDEX pgfeed.changes_pkey RENAME TO old_changes_pkey;

-- Each row is a segment: the entries after one position and through another, which may be none. Only the servers can read "entries".
CREATE TABLE pgfeed.changes (
    after_seq  bigint NOT NULL,
    after_at   timestamptz NOT NULL,
    last_seq   bigint NOT NULL,
    last_at    timestamptz NOT NULL,
    -- It rises by one with each append.
    step       bigint NOT NULL,
    -- The generation at its end, and the transaction that goes on after it.
    generation text NOT NULL,
    open_tx    bigint,
    -- The size of the entries before they were compressed.
    bytes      integer NOT NULL,
    tables     text[] NOT NULL,
    losses     jsonb,
    -- Where the capture goes on after it.
    place      jsonb,
    entries    bytea NOT NULL,
    PRIMARY KEY (last_at, step)
);
ALTER TABLE pgfeed.changes ALTER entries SET STORAGE EXTERNAL;
CREATE INDEX changes_by_seq ON pgfeed.changes (last_seq) WHERE last_seq > after_seq;
CREATE INDEX changes_with_losses ON pgfeed.changes (last_at) WHERE losses IS NOT NULL;

ALTER TABLE pgfeed.tracked
    -- It rises with each change to the table "tracked", so that a server reads only the rows that are new to it.
    ADD revision      bigint NOT NULL DEFAULT 0,
    -- It is true until untrack, also while the name has no table. Only a table of the same owner is taken up.
    ADD is_wanted     boolean NOT NULL DEFAULT false,
    ADD owner_name    text,
    -- Why the table that now has its name could not be taken up.
    ADD refusal       text,
    -- The columns of its key, unless that is the primary key.
    ADD key_numbers   smallint[],
    ADD key_names     text[],
    -- Names that "columns" has lost, and those of them that other columns now have.
    ADD former_names  text[] NOT NULL DEFAULT '{}',
    ADD taken_names   text[] NOT NULL DEFAULT '{}',
    -- What the last audit saw of its columns' types.
    ADD types_version text,
    -- Each shape that its changes in the log have, from the oldest.
    ADD shapes        jsonb NOT NULL DEFAULT '[]',
    -- Once its list of columns has been narrowed, changes written up to masked_before show only the columns in its mask.
    -- Later ones were logged with no others. So the mask need not follow renames, and it outlasts untrack.
    ADD mask          text[],
    ADD masked_before timestamptz,
    -- Only format 2 has these, and they go below.
    ADD IF NOT EXISTS announced_columns jsonb,
    ADD IF NOT EXISTS announced_types   text,
    ADD IF NOT EXISTS key_constraint    oid;
CREATE INDEX tracked_by_revision ON pgfeed.tracked (revision);

-- Everything is read first, since a logical replica would stop at a row that has a column which is dropped later.
DO $$
DECLARE
    was record;
    tables jsonb;
    began timestamptz;
    granted record;
BEGIN
    FOR granted IN
        SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role FROM pg_class, aclexplode(relacl)
        WHERE oid = 'pgfeed.old_changes'::regclass AND privilege_type = 'SELECT'
    LOOP
        EXECUTE format('GRANT SELECT ON pgfeed.changes TO %s', granted.role);
    END LOOP;

    SELECT s.*, r.xact AS open_xact, r.xact_run AS open_run INTO was
    FROM pgfeed.log_state s LEFT JOIN pgfeed.ready r ON last_id = ready_from AND ready_after_id IS NOT NULL;
    began := coalesce(was.kept_floor_at, was.floor_at, now());

    WITH RECURSIVE shapes AS (
        -- Each notice of schema has the columns as they were before it.
        SELECT t.name, coalesce(lag(until) OVER (PARTITION BY t.name ORDER BY until), 'epoch') AS at, until, known.columns
        FROM pgfeed.tracked t, LATERAL (
            SELECT received_at, prior_columns FROM pgfeed.notices WHERE table_name = t.name AND reason IS NULL AND received_at > began
            UNION ALL SELECT 'infinity', announced_columns) known (until, columns)
        WHERE known.columns IS NOT NULL
    ), bases AS (
        SELECT spelled, y.oid, typbasetype FROM (SELECT DISTINCT c ->> 'type' FROM shapes, jsonb_array_elements(columns) c) used (spelled)
        JOIN pg_type y ON regexp_replace(spelled, '\([0-9,]+\)', '') = format_type(y.oid, NULL)
        UNION ALL
        SELECT spelled, y.oid, y.typbasetype FROM bases JOIN pg_type y ON y.oid = bases.typbasetype
    )
    SELECT jsonb_agg(carried) INTO tables FROM (
        SELECT name, announced_types, conkey, key_constraint IS NOT NULL AND conkey IS NULL AND is_same AND t.relation IS NOT NULL AS has_lost_key, (
            SELECT jsonb_agg(jsonb_build_object(
                'at', (extract(epoch FROM at) * 1000000)::bigint, 'written_at', (extract(epoch FROM at) * 1000000)::bigint,
                'keeps_all', t.columns IS NULL,
                'lineage', CASE WHEN until = 'infinity' OR at >= coalesce(lost_at, 'epoch') THEN md5(installation || relation::oid) END,
                'types', CASE until WHEN 'infinity' THEN jsonb_build_object('digest', announced_types) END,
                'columns', (SELECT jsonb_agg(c || jsonb_build_object('base', format('%s.%I', typnamespace::regnamespace, typname), 'is_enum', typtype = 'e') ORDER BY n)
                            FROM jsonb_array_elements(s.columns) WITH ORDINALITY listed (c, n)
                            LEFT JOIN bases b ON spelled = c ->> 'type' AND b.typbasetype = 0
                            JOIN pg_type y ON y.oid = coalesce(b.oid, 'text'::regtype))) ORDER BY until)
            FROM shapes s WHERE s.name = t.name) AS shapes
        FROM pgfeed.tracked t LEFT JOIN pg_constraint k ON k.oid = key_constraint AND conrelid = relation,
             LATERAL (SELECT installation = md5(concat_ws(' ', oid, xmin)) FROM pg_type WHERE oid = 'pgfeed.tracked'::regtype) restored (is_same)) carried;

    ALTER TABLE pgfeed.tracked DROP announced_columns, DROP announced_types, DROP key_constraint;
    -- Servers of format 1 read began_at, and those of format 2 kept_floor. Neither checks the format, so this is what stops them.
    ALTER TABLE pgfeed.log_state
        DROP kept_floor, DROP kept_floor_at, DROP began_at, DROP lost_after, DROP head, DROP head_at, DROP noticed_at, DROP has_backlog, DROP open_tx,
        DROP xact_run, DROP unfinished, DROP unsearched, DROP ready_from, DROP ready_after_id,
        -- The log begins after floor and floor_at. Generation, step and place are those of the last segment that was pruned.
        -- Nothing is known of the time before born_at. cursor_secret encrypts the keys that a cursor must not show.
        ADD step        bigint NOT NULL DEFAULT 0,
        ADD place       jsonb,
        -- NULL stands for the default.
        ADD retain      interval,
        -- Segments up to these have been deleted, and merged. So neither search walks over dead rows.
        ADD pruned_at   timestamptz NOT NULL DEFAULT 'epoch',
        ADD merged_at   timestamptz NOT NULL DEFAULT 'epoch',
        ADD merged_step bigint NOT NULL DEFAULT 0;

    -- The columns that came with format 2 are still NULL in a log of format 1.
    UPDATE pgfeed.log_state SET
        floor = coalesce(was.kept_floor, floor), floor_at = began, born_at = coalesce(born_at, was.began_at),
        generation = coalesce((SELECT prior_generation FROM pgfeed.notices WHERE received_at > began ORDER BY received_at LIMIT 1), generation),
        cursor_secret = coalesce(cursor_secret, sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()))),
        place = CASE WHEN was.open_xact IS NOT NULL THEN jsonb_build_object('open_tx', was.open_tx, 'open', jsonb_build_object(
            'xact', was.open_xact::text::bigint, 'run', (extract(epoch FROM greatest(was.open_run, 'epoch')) * 1000000)::bigint,
            'after', was.ready_after_id, 'last', was.ready_from)) END,
        -- A server that is started without --retain must not cut a longer history short.
        retain = (SELECT date_trunc('day', was.head_at - min(received_at)) + '1 day' FROM pgfeed.old_changes
                  HAVING was.head_at - min(received_at) > '7 days 1 hour');

    UPDATE pgfeed.tracked t SET
        is_wanted = relation IS NOT NULL, shapes = coalesce(carried.shapes, '[]'), types_version = announced_types,
        owner_name = (SELECT relowner::regrole FROM pg_class WHERE oid = relation),
        description = description || jsonb_build_object('key_numbers', conkey)
    FROM jsonb_to_recordset(tables) carried (name text, shapes jsonb, announced_types text, conkey smallint[]) WHERE carried.name = t.name;

    UPDATE pgfeed.inbox SET xact_run = 'epoch' WHERE xact = '0' AND xact_run = '-infinity';
    INSERT INTO pgfeed.inbox (table_name, op, reason)
    SELECT name, 'reset', 'its primary key was changed' FROM jsonb_to_recordset(tables) carried (name text, has_lost_key boolean) WHERE has_lost_key;
END
$$;
