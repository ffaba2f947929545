-- Completes what it can without waiting, so that no writer queues behind it. It returns false if it should be called again.
CREATE OR REPLACE FUNCTION pgfeed.mend_triggers(t pgfeed.tracked) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + '50 ms';
    target regclass;
    is_done boolean := true;
BEGIN
    FOR target IN
        SELECT member FROM pgfeed.members_of(t.relation), pgfeed.triggers_on(member, t.name)
        WHERE (capturing = 'O' OR coalesce(truncating, 'O') = 'O') AND pg_has_role(owner, 'USAGE')
    LOOP
        IF clock_timestamp() > deadline THEN
            RETURN false;
        END IF;
        BEGIN
            EXECUTE format('LOCK ONLY %s IN SHARE ROW EXCLUSIVE MODE NOWAIT', target);
            PERFORM pgfeed.complete_triggers(t.name, target);
        EXCEPTION WHEN OTHERS THEN
            is_done := false;
        END;
    END LOOP;
    RETURN is_done;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.mend_triggers FROM PUBLIC;
