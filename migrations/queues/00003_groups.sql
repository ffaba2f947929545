-- +goose Up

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

-- Whoever blocks an item holds this advisory lock alone, and whoever removes one shares it. Otherwise
-- an item could be blocked by one that is just being removed, and neither transaction would see the other.
CREATE FUNCTION pgfeed.groups_lock(queue bigint) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$ SELECT x'7067666571000000'::bigint + queue $$;

-- As a trigger, it keeps a group going whoever removes its first item: an ack, parking, an older server or an operator.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.unblock_groups() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    removed record;
BEGIN
    FOR removed IN SELECT queue, array_agg(group_key) AS groups FROM gone WHERE group_key IS NOT NULL AND leased_until < 'infinity' GROUP BY queue LOOP
        PERFORM pg_advisory_xact_lock_shared(pgfeed.groups_lock(removed.queue));
        -- With BETWEEN in place of =, only the index on groups gives this order, whatever the statistics say.
        UPDATE pgfeed.queue_items SET is_scheduled = true, leased_until = (SELECT clock_timestamp())
        WHERE queue = removed.queue AND leased_until = 'infinity' AND place = ANY (ARRAY(
            SELECT (SELECT place FROM pgfeed.queue_items WHERE queue = removed.queue AND group_key BETWEEN wanted AND wanted ORDER BY group_key, place LIMIT 1)
            FROM unnest(removed.groups) wanted));
        IF FOUND THEN
            PERFORM pg_notify('pgfeed_queues', '');
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;
-- +goose StatementEnd
CREATE TRIGGER unblock_groups AFTER DELETE ON pgfeed.queue_items REFERENCING OLD TABLE AS gone EXECUTE FUNCTION pgfeed.unblock_groups();

-- Servers of format 1 claim no queue whose source ends in /2, but they lease from any, and go on filling one
-- that they had. They do not set pgfeed.queue_format, so these triggers refuse what would break its order or its filter.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.refuse_format_1() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'queue_items' THEN
        IF NOT EXISTS (SELECT FROM pgfeed.queues WHERE id = NEW.queue AND source LIKE '%/2' AND (group_by <> '' OR exclusive AND revision > 0)) THEN
            RETURN NULL;
        END IF;
    END IF;
    RAISE 'this queue has a setting or a filter that needs a newer pgfeed';
END
$$;
-- +goose StatementEnd
CREATE TRIGGER refuse_format_1 AFTER UPDATE OF attempts ON pgfeed.queue_items FOR EACH ROW
WHEN (coalesce(current_setting('pgfeed.queue_format', true), '') = '' AND NEW.attempts > OLD.attempts) EXECUTE FUNCTION pgfeed.refuse_format_1();
CREATE TRIGGER refuse_format_1 AFTER UPDATE OF cursor, failure ON pgfeed.queues FOR EACH ROW
WHEN (coalesce(current_setting('pgfeed.queue_format', true), '') = '' AND NEW.source LIKE '%/2') EXECUTE FUNCTION pgfeed.refuse_format_1();

-- +goose Down

DROP FUNCTION pgfeed.refuse_format_1, pgfeed.unblock_groups, pgfeed.groups_lock CASCADE;
