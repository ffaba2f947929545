ALTER TABLE pgfeed.queues
    -- It rises with each change of settings or filter, so that whoever still acts on the earlier ones fails.
    ADD revision        bigint NOT NULL DEFAULT 0,
    -- Zeros mean no back-off, and an empty name no groups.
    ADD backoff_first   interval NOT NULL DEFAULT '0',
    ADD backoff_longest interval NOT NULL DEFAULT '0',
    ADD group_by        text NOT NULL DEFAULT '',
    -- The items up to this place have their groups by group_by. It is NULL if none has a group or needs one.
    ADD grouped_through bigint,
    -- Each later request takes over after its position. The present one has done so after filtered_after.
    ADD later_requests  json[] NOT NULL DEFAULT '{}',
    ADD later_after     bigint[] NOT NULL DEFAULT '{}',
    ADD filtered_after  bigint;

-- An item that is not leased is offered from leased_until on. That is infinity while it is blocked by an earlier one of its group.
ALTER TABLE pgfeed.queue_items
    -- A scheduled item is found by that time, and not by its place. So are those that have had to wait, and the first of each group.
    ADD is_scheduled boolean NOT NULL DEFAULT false,
    -- Its back-off, should the present lease fail.
    ADD pause        interval,
    -- These are bytes, since the database's encoding may lack their characters.
    ADD group_key    bytea,
    ADD reason       bytea;
ALTER TABLE pgfeed.queue_parked ADD group_key bytea, ADD reason bytea;

CREATE INDEX queue_items_schedule ON pgfeed.queue_items (queue, leased_until, place) WHERE is_scheduled;
CREATE INDEX queue_items_groups ON pgfeed.queue_items (queue, group_key, place) WHERE group_key IS NOT NULL;
