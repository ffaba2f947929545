-- +goose Up

ALTER TABLE pgfeed.queue_items
    -- It is NULL in the items that were there already, whose ids follow from their messages alone.
    ADD event_id  bytea,
    -- In a queue whose rows can move between groups: a digest of the row's key, and the place of an item in another group that must go first.
    ADD row_key   bytea,
    ADD waits_for bigint,
    -- The event's block, or NULL in the items that were there already.
    ADD position  bigint;
ALTER TABLE pgfeed.queue_parked ADD event_id bytea, ADD position bigint;

-- The databases that have shown that they hold a queue's chain. It is NULL until one has.
ALTER TABLE pgfeed.queues ADD origins text[];
-- The first position that a queue has asked for, as far as that is known.
ALTER TABLE pgfeed.queues ADD begins bigint NOT NULL DEFAULT 0;

CREATE INDEX queue_items_rows ON pgfeed.queue_items (queue, row_key, place) WHERE row_key IS NOT NULL;
CREATE INDEX queue_items_waits ON pgfeed.queue_items (waits_for) WHERE waits_for IS NOT NULL;

-- As a trigger, it keeps a group going whoever removes its first item: an ack, parking or an operator.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION pgfeed.unblock_groups() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    removed record;
    candidates bigint[];
BEGIN
    FOR removed IN
        SELECT queue, array_agg(group_key) FILTER (WHERE leased_until < 'infinity') AS groups, array_agg(place) AS places
        FROM gone WHERE group_key IS NOT NULL GROUP BY queue
    LOOP
        PERFORM pg_advisory_xact_lock_shared(pgfeed.groups_lock(removed.queue));
        -- With BETWEEN in place of =, and with + 0, only the right index can serve, whatever the statistics say.
        candidates := ARRAY(
            SELECT (SELECT place FROM pgfeed.queue_items WHERE queue = removed.queue AND group_key BETWEEN wanted AND wanted ORDER BY group_key, place LIMIT 1)
            FROM unnest(removed.groups) wanted
            UNION ALL SELECT place FROM pgfeed.queue_items WHERE waits_for = ANY (removed.places) AND queue + 0 = removed.queue);
        -- Two transactions may each be removing one of the two items that a candidate waits for. With this lock, the second sees both gone.
        PERFORM FROM pgfeed.queue_items WHERE queue = removed.queue AND place = ANY (candidates) AND waits_for + 0 IS NOT NULL AND leased_until = 'infinity'
        ORDER BY place FOR NO KEY UPDATE;
        UPDATE pgfeed.queue_items i SET is_scheduled = true, leased_until = (SELECT clock_timestamp())
        WHERE queue = removed.queue AND leased_until = 'infinity' AND place = ANY (candidates) AND (waits_for IS NULL
            OR (SELECT place FROM pgfeed.queue_items WHERE queue = removed.queue AND place = i.waits_for) IS NULL
               AND place = (SELECT place FROM pgfeed.queue_items WHERE queue = removed.queue AND group_key BETWEEN i.group_key AND i.group_key
                            ORDER BY group_key, place LIMIT 1));
        IF FOUND THEN
            PERFORM pg_notify('pgfeed_queues', '');
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;
-- +goose StatementEnd

-- +goose Down
