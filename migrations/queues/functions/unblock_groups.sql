-- As a trigger, it keeps a group going whoever removes its first item: an ack, parking or an operator.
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
        PERFORM FROM pgfeed.queue_items, unnest(candidates) wanted
        WHERE queue = ANY (ARRAY[removed.queue + 0 * wanted]) AND place BETWEEN wanted AND wanted AND waits_for + 0 IS NOT NULL AND leased_until = 'infinity'
        ORDER BY place FOR NO KEY UPDATE;
        UPDATE pgfeed.queue_items i SET is_scheduled = true, leased_until = (SELECT clock_timestamp()) FROM unnest(candidates) wanted
        WHERE queue = ANY (ARRAY[removed.queue + 0 * wanted]) AND place BETWEEN wanted AND wanted AND leased_until = 'infinity' AND (waits_for IS NULL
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

CREATE OR REPLACE TRIGGER unblock_groups AFTER DELETE ON pgfeed.queue_items REFERENCING OLD TABLE AS gone EXECUTE FUNCTION pgfeed.unblock_groups();
