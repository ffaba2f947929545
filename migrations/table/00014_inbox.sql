-- pgfeed: commit
-- Writers wait for the inbox until this commits. Their triggers work before and after.
ALTER TABLE pgfeed.inbox
    -- The length of key, data and old together.
    ADD bytes          integer,
    -- The addresses of the row's two versions in the table "origin", which tell in what order it was changed.
    ADD old_place      tid,
    ADD new_place      tid,
    -- The writer had changed the row again before the trigger fired. Standing is the row that then had the key, if any.
    ADD is_late        boolean,
    ADD standing       json,
    ADD standing_place tid;

DROP TRIGGER IF EXISTS pgfeed_notify ON pgfeed.inbox;

-- What a table's own trigger function takes from a change.
CREATE TYPE pgfeed.captured AS (
    old_row json, new_row json, old_key text[], new_key text[], old_place tid, old_xmin xid, new_place tid, new_xmax xid, new_cmin cid
);
