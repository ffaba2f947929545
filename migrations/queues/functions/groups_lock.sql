-- Whoever blocks an item holds this advisory lock alone, and whoever removes one shares it. Otherwise
-- an item could be blocked by one that is just being removed, and neither transaction would see the other.
CREATE OR REPLACE FUNCTION pgfeed.groups_lock(queue bigint) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$ SELECT x'7067666571000000'::bigint + queue $$;

GRANT EXECUTE ON FUNCTION pgfeed.groups_lock TO PUBLIC;
