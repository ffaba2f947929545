CREATE TABLE sync (
    sourceid     int PRIMARY KEY,
    block_num    bigint NOT NULL,
    block_time   timestamp NOT NULL,
    block_id     varchar(64) NOT NULL,
    irreversible bigint NOT NULL,
    is_master    smallint NOT NULL,
    last_updated timestamp NOT NULL
);
INSERT INTO sync VALUES (1, 0, '2000-01-01', '', 0, 1, '2000-01-01');

CREATE TABLE transactions (
    seq        bigint NOT NULL,
    block_num  bigint NOT NULL,
    block_time timestamp NOT NULL,
    trx_id     varchar(64) NOT NULL,
    trace      bytea NOT NULL
);
CREATE UNIQUE INDEX ON transactions (seq, block_time);
CREATE INDEX ON transactions (block_num);
CREATE INDEX ON transactions (trx_id);

CREATE TABLE receipts (
    seq           bigint NOT NULL,
    block_num     bigint NOT NULL,
    block_time    timestamp NOT NULL,
    contract      varchar(13) NOT NULL,
    action        varchar(13) NOT NULL,
    receiver      varchar(13) NOT NULL,
    recv_sequence bigint NOT NULL
);
CREATE INDEX ON receipts (block_num);
CREATE INDEX ON receipts (receiver, block_time) INCLUDE (seq);
CREATE INDEX ON receipts (receiver, recv_sequence) INCLUDE (seq);
CREATE INDEX ON receipts (receiver, contract, action, recv_sequence) INCLUDE (seq);
CREATE INDEX ON receipts (receiver, contract, action, block_time) INCLUDE (seq);

CREATE TABLE event_log (
    id         bigint PRIMARY KEY,
    block_num  bigint NOT NULL,
    event_type smallint NOT NULL,
    data       bytea NOT NULL
);
CREATE INDEX ON event_log (block_num, id);

CREATE TABLE bkp_traces (
    seq        bigint PRIMARY KEY,
    block_num  bigint NOT NULL,
    block_time timestamp NOT NULL,
    trx_id     varchar(64) NOT NULL,
    trace      bytea NOT NULL
);
CREATE INDEX ON bkp_traces (block_num);

-- Production databases keep these two in hypertables. A server asks for that by naming the span of a chunk.
DO $$
DECLARE
    span interval := current_setting('mementosim.chunk', true);
BEGIN
    IF span IS NOT NULL THEN
        CREATE EXTENSION IF NOT EXISTS timescaledb;
        PERFORM create_hypertable('transactions', 'block_time', chunk_time_interval => span);
        PERFORM create_hypertable('receipts', 'block_time', chunk_time_interval => span);
    END IF;
END
$$;
