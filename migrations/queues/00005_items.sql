ALTER TABLE pgfeed.queue_items
    ADD event_id  bytea,
    -- In a queue whose rows can move between groups: a digest of the row's key, and the place of an item in another group that must go first.
    ADD row_key   bytea,
    ADD waits_for bigint,
    -- The event's block.
    ADD position  bigint;
ALTER TABLE pgfeed.queue_parked ADD event_id bytea, ADD position bigint;

-- The databases that have shown that they hold a queue's chain. It is NULL until one has.
ALTER TABLE pgfeed.queues ADD origins text[];
-- The first position that a queue has asked for, as far as that is known.
ALTER TABLE pgfeed.queues ADD begins bigint NOT NULL DEFAULT 0;

CREATE INDEX queue_items_rows ON pgfeed.queue_items (queue, row_key, place) WHERE row_key IS NOT NULL;
CREATE INDEX queue_items_waits ON pgfeed.queue_items (waits_for) WHERE waits_for IS NOT NULL;
