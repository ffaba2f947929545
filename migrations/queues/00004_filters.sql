-- A queue's filter has a row for each value, so that adding one costs the same however many there are.
-- A value holds for the positions after added_after, up to and including removed_after.
CREATE TABLE pgfeed.queue_filters (
    queue         bigint REFERENCES pgfeed.queues ON DELETE CASCADE,
    -- These are bytes, since the database's encoding may lack their characters. The value is spelled as in a request.
    name          bytea,
    value         bytea NOT NULL,
    -- The value's SHA-256, since it may be too long for an index.
    digest        bytea,
    -- The filter_revision that added it.
    added_in      bigint,
    added_after   bigint NOT NULL,
    removed_after bigint,
    PRIMARY KEY (queue, name, digest, added_in)
);

-- Roles that could keep queues still can.
DO $$
DECLARE
    given record;
BEGIN
    FOR given IN
        SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) WHERE oid = 'pgfeed.queues'::regclass
    LOOP
        EXECUTE format('GRANT %s ON pgfeed.queue_filters TO %s', given.privilege_type, given.grantee);
    END LOOP;
END
$$;

DROP FUNCTION IF EXISTS pgfeed.refuse_format_1 CASCADE;

-- Servers of formats 1 and 2 do not check the format. Without this name they find no queue.
ALTER TABLE pgfeed.queues RENAME feed TO feed_name;

ALTER TABLE pgfeed.queues
    -- It is a new random number after each change of the filter, the last of which holds after changed_after.
    ADD filter_revision bigint NOT NULL DEFAULT 0,
    ADD changed_after   bigint NOT NULL DEFAULT -1,
    -- The size of the latest filter, and of the removed values that are still stored.
    ADD filter_values   bigint NOT NULL DEFAULT 0,
    ADD filter_bytes    bigint NOT NULL DEFAULT 0,
    ADD removed_bytes   bigint NOT NULL DEFAULT 0,
    -- It is false until the source has spelled the values that were converted here, which may be as they were typed.
    ADD is_canonical    boolean NOT NULL DEFAULT true,
    ADD is_anonymous    boolean NOT NULL DEFAULT false;

-- splitFilters converts the queues that are there.
