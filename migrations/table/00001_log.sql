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
    -- NULL in the first generation.
    began_at   timestamptz,
    floor      bigint NOT NULL,
    floor_at   timestamptz NOT NULL,
    head       bigint NOT NULL,
    head_at    timestamptz NOT NULL
);
INSERT INTO pgfeed.log_state VALUES (true, gen_random_uuid(), NULL, 0, now(), 0, now());

CREATE VIEW pgfeed.key_columns AS
SELECT i.indrelid AS relation, position, a.attname::text AS name, format_type(a.atttypid, a.atttypmod) AS type,
       (SELECT opcnamespace::regnamespace::text FROM pg_opclass WHERE oid = i.indclass[position]) AS operators
FROM pg_index i
CROSS JOIN LATERAL generate_series(0, i.indnkeyatts - 1) position
CROSS JOIN LATERAL (SELECT * FROM pg_attribute WHERE attrelid = i.indrelid AND attnum = i.indkey[position] LIMIT 1) a
WHERE i.indisprimary AND i.indimmediate;

-- Each tracked table and its partitions. pg_partition_tree would wait for their locks.
CREATE VIEW pgfeed.members AS
WITH RECURSIVE tree (name, member) AS (
    SELECT name, relation::oid FROM pgfeed.tracked WHERE relation IS NOT NULL
    UNION ALL
    SELECT name, inhrelid FROM tree JOIN pg_inherits ON inhparent = member
    WHERE (SELECT relispartition FROM pg_class WHERE oid = inhrelid)
)
SELECT name, member, c.relpersistence::text AS persistence, c.relfilenode AS file,
       capture.tgenabled::text AS capturing, emptying.tgenabled::text AS emptying,
       concat_ws(' ', capture.oid, capture.xmin, emptying.oid, emptying.xmin) AS trigger_versions
FROM tree
CROSS JOIN LATERAL (SELECT relpersistence, relfilenode FROM pg_class WHERE oid = member LIMIT 1) c
LEFT JOIN pg_trigger capture ON capture.tgrelid = member AND capture.tgname = '_pgfeed_capture'
LEFT JOIN pg_trigger emptying ON emptying.tgrelid = member AND emptying.tgname = '_pgfeed_truncate';

-- A table may have lost rows unlogged if its shape or its wear has changed.
-- Shape outlasts a dump and a restore. Wear also shows a trigger that was
-- disabled for a moment, but means something only while home is the same.
CREATE VIEW pgfeed.inspected AS
SELECT t.name, md5(concat(key, m.states)) AS shape, md5(m.versions) AS wear,
       (SELECT md5(concat_ws(' ', oid, xmin)) FROM pg_type WHERE oid = 'pgfeed.tracked'::regtype) AS home,
       m.name IS NULL AS dropped, m.mendable,
       CASE WHEN key IS NULL THEN 'it has no primary key, or a deferrable one'
            WHEN m.unlogged THEN 'it or a partition is unlogged or temporary'
            WHEN m.deaf THEN 'its trigger _pgfeed_capture is disabled or gone' END AS problem
FROM pgfeed.tracked t
CROSS JOIN LATERAL (
    SELECT string_agg(format('%I %s', name, type), ',' ORDER BY position) AS key FROM pgfeed.key_columns WHERE relation = t.relation
) k
LEFT JOIN (
    SELECT name,
           string_agg(concat(persistence, capturing, ' ', emptying), ',' ORDER BY persistence, capturing, emptying) AS states,
           string_agg(concat_ws(' ', member, trigger_versions, CASE WHEN emptying IS DISTINCT FROM 'A' THEN file END), ',' ORDER BY member) AS versions,
           bool_or(persistence <> 'p') AS unlogged,
           bool_or(coalesce(capturing, 'D') IN ('D', 'R')) AS deaf,
           bool_or(capturing = 'O' OR coalesce(emptying, 'O') = 'O') AS mendable
    FROM pgfeed.members GROUP BY name
) m ON m.name = t.name
WHERE t.relation IS NOT NULL;

-- +goose Down

SET LOCAL lock_timeout = '100ms';
DROP VIEW pgfeed.inspected, pgfeed.members, pgfeed.key_columns;
DROP TABLE pgfeed.log_state, pgfeed.changes, pgfeed.inbox, pgfeed.tracked;
