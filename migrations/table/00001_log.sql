-- A table that is no longer tracked keeps its row, without a relation.
CREATE TABLE pgfeed.tracked (
    name     text PRIMARY KEY,
    relation regclass UNIQUE,
    -- NULL for all of them.
    columns  text[],
    -- What the last audit saw.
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
