-- pgfeed: commit
-- Writers wait for the inbox until this commits, so the rest of an upgrade gets another transaction. Their triggers work before and after.

SELECT pg_advisory_xact_lock(8099555029236973570); -- See lock_log.

ALTER TABLE pgfeed.tracked
    -- It rises with each table that is tracked, and is NULL where that is no longer known.
    ADD tracked_order     bigint,
    -- The columns to keep, or NULL for all. Unlike names, numbers outlast a rename.
    ADD column_numbers    smallint[],
    -- With those, the names of all its columns in order. A restore changes the numbers, and this shows whether the names can be trusted.
    ADD layout            text[],
    -- The table was tracked with children by inheritance, when that was still accepted.
    ADD ignores_children  boolean NOT NULL DEFAULT false,
    ADD lc_monetary       text,
    -- Its changes up to this one may lack their old values.
    ADD old_after         bigint NOT NULL DEFAULT 0,

    -- What the last audit saw. Object ids and row versions mean something only within one installation.
    ADD installation      text,
    ADD catalog_version   text,
    ADD description       jsonb,
    ADD key_labels        text[],
    -- Inbox rows up to this id are from before the audit last took the table as it found it.
    ADD baseline_id       bigint NOT NULL DEFAULT 0,

    ADD lost_at           timestamptz,
    ADD loss_reason       text;

ALTER TABLE pgfeed.tracked ALTER tracked_order SET DEFAULT nextval('pgfeed.inbox_id_seq');

-- Each tracked table and its partitions, as the last audit saw them.
CREATE TABLE pgfeed.known_members (
    table_name       text,
    member           regclass,
    capture_version  text,
    -- NULL while it has no trigger for TRUNCATE. Its file then shows one.
    truncate_version text,
    file             oid,
    -- For a partition that no audit has checked yet, the rows that the log says it has. Otherwise NULL.
    logged_rows      bigint,
    PRIMARY KEY (table_name, member)
);

-- What happens between two changes. Changes and notices together are in the order of received_at.
CREATE TABLE pgfeed.notices (
    received_at      timestamptz PRIMARY KEY,
    after_seq        bigint NOT NULL,
    -- As in "changes". It is above after_seq unless the notice follows a change of its own transaction.
    tx               bigint NOT NULL,
    -- NULL for a loss of every table.
    table_name       text,
    -- A loss has a reason and begins a generation. A change of schema has columns.
    reason           text,
    columns          json,
    prior_generation text NOT NULL,
    generation       text NOT NULL,
    -- The columns before a change of schema, by which a filter still reads the changes before it.
    prior_columns    jsonb
);

-- Transactions that have committed and wait to be numbered, in the order of their last inbox row.
CREATE TABLE pgfeed.ready (
    last_id  bigint PRIMARY KEY,
    xact     xid8 NOT NULL,
    xact_run timestamptz NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);

-- 00015 keeps only born_at and cursor_secret.
ALTER TABLE pgfeed.log_state
    ADD kept_floor     bigint,
    ADD kept_floor_at  timestamptz,
    ADD lost_after     bigint,
    ADD born_at        timestamptz,
    ADD noticed_at     timestamptz,
    ADD has_backlog    boolean NOT NULL DEFAULT false,
    ADD open_tx        bigint,
    ADD cursor_secret  bytea,
    ADD xact_run       timestamptz,
    ADD unfinished     int8multirange,
    ADD unsearched     int8multirange,
    ADD ready_from     bigint,
    ADD ready_after_id bigint;

-- These are NULL in the changes of format 1.
ALTER TABLE pgfeed.changes
    -- The local_seq of its transaction's first change.
    ADD tx         bigint,
    ADD written_at timestamptz,
    ADD old        json,
    ADD context    text;

-- Writers wait from here on, so this comes last. The rows that are there already count as one transaction.
ALTER TABLE pgfeed.inbox
    -- A transaction id means nothing after a restore, so it comes with the start of the server's run.
    ADD xact        xid8 NOT NULL DEFAULT '0',
    ADD xact_run    timestamptz NOT NULL DEFAULT 'epoch',
    ADD written_at  timestamptz,
    ADD old         json,
    ADD context     text,
    -- The table's description, if it has changed since the last audit. The op "schema" has nothing else.
    ADD description text,
    ADD reason      text;
ALTER TABLE pgfeed.inbox
    ALTER xact SET DEFAULT pg_current_xact_id(),
    ALTER xact_run SET DEFAULT pg_postmaster_start_time(),
    ALTER written_at SET DEFAULT clock_timestamp(),
    ALTER context SET DEFAULT current_setting('pgfeed.context', true),
    DROP CONSTRAINT inbox_pkey,
    ADD PRIMARY KEY (xact, xact_run, id);
