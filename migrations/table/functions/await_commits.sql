-- A commit is in the WAL before others can see it, and long before if it waits for a standby. This waits until they can.
-- The ids are the low halves, as the WAL has them.
CREATE OR REPLACE FUNCTION pgfeed.await_commits(ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    low CONSTANT bigint := 4294967295;
    began timestamptz := clock_timestamp();
BEGIN
    WHILE EXISTS (
        SELECT FROM pg_current_snapshot() taken
        WHERE ids && ARRAY(SELECT running::text::bigint & low FROM pg_snapshot_xip(taken) running)
           OR EXISTS (SELECT FROM unnest(ids) id WHERE (id - (SELECT pg_snapshot_xmax(taken)::text::bigint)) & low <= low / 2))
    LOOP
        IF clock_timestamp() > began + '1 s' THEN
            RAISE lock_not_available USING CONSTRAINT = 'visible_commit', MESSAGE = 'a commit is not visible yet, as when it waits for a synchronous standby';
        END IF;
        PERFORM pg_sleep(0.001);
    END LOOP;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.await_commits FROM PUBLIC;
