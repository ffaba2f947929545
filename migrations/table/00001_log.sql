-- +goose Up

-- A table that is no longer tracked keeps its row, without a relation.
CREATE TABLE pgfeed.tracked (
    name     text PRIMARY KEY,
    relation regclass UNIQUE,
    -- NULL for all of them.
    columns  text[],
    -- What the last audit saw; see the view "inspected".
    shape    text,
    wear     text,
    home     text,
    problem  text
);

-- Writers append here, in no useful order across transactions. Two changes to
-- one row are in the order of their ids, since each held the row's lock.
CREATE TABLE pgfeed.inbox (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    table_name text,
    origin     regclass,
    -- "reset" asks for a new generation.
    op         text NOT NULL,
    key        json,
    data       json
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);

CREATE TABLE pgfeed.changes (
    local_seq   bigint PRIMARY KEY,
    received_at timestamptz NOT NULL UNIQUE,
    table_name  text NOT NULL,
    op          text NOT NULL,
    key         json NOT NULL,
    data        json
);

-- The changes after floor and through head can be read.
CREATE TABLE pgfeed.log_state (
    only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    generation text NOT NULL,
    began_at   timestamptz NOT NULL,
    floor      bigint NOT NULL,
    floor_at   timestamptz NOT NULL,
    head       bigint NOT NULL,
    head_at    timestamptz NOT NULL
);
INSERT INTO pgfeed.log_state VALUES (true, gen_random_uuid(), now(), 0, now(), 0, now());

-- No view may use "*" on a catalog, whose columns differ in the version that it is upgraded to.
CREATE VIEW pgfeed.key_columns AS
SELECT i.indrelid AS relation, position, a.attname::text AS name, a.atttypid AS type_id, format_type(a.atttypid, a.atttypmod) AS type,
       (SELECT opcnamespace::regnamespace::text FROM pg_opclass WHERE oid = i.indclass[position]) AS operators
FROM pg_index i
CROSS JOIN LATERAL generate_series(0, i.indnkeyatts - 1) position
CROSS JOIN LATERAL (SELECT attname, atttypid, atttypmod FROM pg_attribute WHERE attrelid = i.indrelid AND attnum = i.indkey[position] LIMIT 1) a
WHERE i.indisprimary AND i.indimmediate;

-- Each tracked table and its partitions. pg_partition_tree would wait for their locks.
CREATE VIEW pgfeed.members AS
WITH RECURSIVE tree (name, member) AS (
    SELECT name, relation::oid FROM pgfeed.tracked WHERE relation IS NOT NULL
    UNION ALL
    SELECT name, inhrelid FROM tree JOIN pg_inherits ON inhparent = member
    WHERE NOT inhdetachpending AND (SELECT relispartition FROM pg_class WHERE oid = inhrelid)
)
SELECT name, member, c.relpersistence::text AS persistence, c.relfilenode AS file,
       capture.tgenabled::text AS capturing, emptying.tgenabled::text AS emptying,
       concat_ws(' ', capture.oid, capture.xmin, emptying.oid, emptying.xmin) AS trigger_versions, c.relowner::regrole AS owner,
       -- A new partition gets the trigger in the name of whoever makes it.
       c.relkind = 'p' AND NOT has_function_privilege(c.relowner, to_regproc('pgfeed.capture'), 'EXECUTE') AS needs_grant
FROM tree
CROSS JOIN LATERAL (SELECT relpersistence, relfilenode, relowner, relkind FROM pg_class WHERE oid = member LIMIT 1) c
LEFT JOIN pg_trigger capture ON capture.tgrelid = member AND capture.tgname = '_pgfeed_capture'
LEFT JOIN pg_trigger emptying ON emptying.tgrelid = member AND emptying.tgname = '_pgfeed_truncate';

-- A table may have lost rows unlogged if its shape or its wear has changed.
-- Shape outlasts a dump and a restore. Wear also shows a trigger that was
-- disabled for a moment, but means something only while home is the same.
CREATE VIEW pgfeed.inspected AS
SELECT t.name, md5(concat(key, m.states, problem.words)) AS shape, md5(concat(key_version, m.versions)) AS wear,
       (SELECT md5(concat_ws(' ', oid, xmin)) FROM pg_type WHERE oid = 'pgfeed.tracked'::regtype) AS home,
       m.name IS NULL AS dropped, m.mendable, problem.words AS problem
FROM pgfeed.tracked t
CROSS JOIN LATERAL (
    SELECT string_agg(format('%I %s %s', name, type, ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = type_id ORDER BY enumsortorder)),
                      ',' ORDER BY position) AS key,
           -- ALTER TYPE, which may rewrite the keys, makes the constraint anew.
           (SELECT oid FROM pg_constraint WHERE conrelid = t.relation AND contype = 'p') AS key_version
    FROM pgfeed.key_columns WHERE relation = t.relation
) k
LEFT JOIN (
    SELECT name,
           string_agg(concat(persistence, capturing, ' ', emptying), ',' ORDER BY persistence, capturing, emptying) AS states,
           string_agg(concat_ws(' ', member, trigger_versions, CASE WHEN emptying IS DISTINCT FROM 'A' THEN file END), ',' ORDER BY member) AS versions,
           bool_or(persistence <> 'p') AS unlogged,
           bool_or(coalesce(capturing, 'D') IN ('D', 'R')) AS deaf,
           bool_or(NOT has_table_privilege((SELECT proowner FROM pg_proc WHERE oid = to_regproc('pgfeed.capture')), member, 'SELECT')) AS closed,
           bool_or(capturing = 'O' OR coalesce(emptying, 'O') = 'O' OR needs_grant) AS mendable
    FROM pgfeed.members GROUP BY name
) m ON m.name = t.name
CROSS JOIN LATERAL (
    SELECT CASE
        WHEN key IS NULL THEN 'it has no primary key, or a deferrable one'
        WHEN m.unlogged THEN 'it or a partition is unlogged or temporary'
        WHEN m.deaf THEN 'its trigger _pgfeed_capture is disabled or gone'
        WHEN m.closed THEN 'the role that ran pgfeed migrate lacks SELECT on it or on a partition'
        WHEN EXISTS (SELECT FROM pg_class WHERE relname = (parse_ident(t.name))[2]::name AND oid <> t.relation AND relkind IN ('r', 'p')
                     AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = (parse_ident(t.name))[1]::name))
            THEN 'another table has taken its name'
    END AS words
) problem
WHERE t.relation IS NOT NULL;

-- +goose Down

SET LOCAL lock_timeout = '100ms';
DROP VIEW pgfeed.inspected, pgfeed.members, pgfeed.key_columns;
DROP TABLE pgfeed.log_state, pgfeed.changes, pgfeed.inbox, pgfeed.tracked;
