-- The servers that are running. One that stops saying so is removed by the others.
CREATE TABLE pgfeed.instances (
    id      text PRIMARY KEY,
    seen_at timestamptz NOT NULL
);

CREATE TABLE pgfeed.queues (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- The server's --name, and its kind of source. Both are empty once the queue is deleted.
    feed         text NOT NULL,
    source       text NOT NULL,
    name         text NOT NULL,
    request      json NOT NULL,
    exclusive    boolean NOT NULL,
    -- A zero means never.
    idle_ttl     interval NOT NULL,
    ack_timeout  interval NOT NULL,
    max_attempts integer NOT NULL,
    max_depth    bigint NOT NULL,

    -- Everything up to the cursor has been added, and position is its block.
    cursor       text NOT NULL,
    position     bigint NOT NULL,
    added        bigint NOT NULL DEFAULT 0,
    last_place   bigint NOT NULL DEFAULT 0,
    -- The error that has ended the queue's stream.
    failure      json,
    -- Having one filler saves work. It is the cursor that keeps items from being added twice.
    filler       text REFERENCES pgfeed.instances ON DELETE SET NULL,
    watched_at   timestamptz NOT NULL DEFAULT now(),
    UNIQUE (feed, name)
);

CREATE TABLE pgfeed.queue_watchers (
    instance text REFERENCES pgfeed.instances ON DELETE CASCADE,
    number   bigint,
    queue    bigint NOT NULL REFERENCES pgfeed.queues ON DELETE CASCADE,
    -- The queue again if it is exclusive.
    alone_on bigint UNIQUE,
    PRIMARY KEY (instance, number)
);
CREATE INDEX ON pgfeed.queue_watchers (queue);

-- Places only rise, and give the order. An item that is retried keeps its id and gets a new place.
CREATE TABLE pgfeed.queue_items (
    queue        bigint REFERENCES pgfeed.queues ON DELETE CASCADE,
    place        bigint,
    id           bigint NOT NULL,
    added_at     timestamptz NOT NULL,
    leased_until timestamptz NOT NULL DEFAULT '-infinity',
    attempts     integer NOT NULL DEFAULT 0,
    last_chance  boolean NOT NULL DEFAULT false,
    batch        text,
    message      bytea NOT NULL,
    PRIMARY KEY (queue, place)
) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false);
CREATE INDEX ON pgfeed.queue_items (leased_until) WHERE last_chance;

CREATE TABLE pgfeed.queue_parked (
    queue    bigint REFERENCES pgfeed.queues ON DELETE CASCADE,
    id       bigint,
    added_at timestamptz NOT NULL,
    attempts integer NOT NULL,
    message  bytea NOT NULL,
    PRIMARY KEY (queue, id)
);

-- A queue's depth is what was added less these. Each connection counts in a row
-- of its own, so that acks do not wait for one another.
CREATE TABLE pgfeed.queue_removals (
    queue   bigint REFERENCES pgfeed.queues ON DELETE CASCADE,
    stripe  integer,
    removed bigint NOT NULL,
    PRIMARY KEY (queue, stripe)
) WITH (fillfactor = 30);
