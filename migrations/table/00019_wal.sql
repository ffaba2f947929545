-- The tables and partitions that are captured from the WAL, and for what stretch of it. A row stays until the slot has passed its end.
CREATE TABLE pgfeed.wal_members (
    member       regclass,
    table_name   text NOT NULL,
    -- Positions in the WAL mean nothing after a restore.
    installation text NOT NULL,
    from_lsn     pg_lsn,
    until_lsn    pg_lsn,
    -- What pgfeed.find_doubts has last found, and when.
    doubted_lsn  pg_lsn,
    is_foreign   boolean,
    PRIMARY KEY (member, installation, from_lsn)
);
CREATE INDEX wal_members_by_table ON pgfeed.wal_members (table_name);

-- Why the WAL cannot describe the table's changes exactly.
ALTER TABLE pgfeed.tracked ADD trigger_reason text;
