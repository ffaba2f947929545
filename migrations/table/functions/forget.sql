-- Lets go of a table whose triggers are gone. With a problem, its name stays tracked.
CREATE OR REPLACE FUNCTION pgfeed.forget(forgotten text, reason text, problem text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgfeed.leave_wal(forgotten);
    EXECUTE format('DROP FUNCTION IF EXISTS %s, %1$s_fit, %1$s_row, %1$s_mark CASCADE', pgfeed.capture_function(forgotten));
    DELETE FROM pgfeed.known_members WHERE table_name = forgotten;
    UPDATE pgfeed.tracked SET (relation, problem, is_wanted) = (NULL, forget.problem, forget.problem IS NOT NULL) WHERE name = forgotten;
    INSERT INTO pgfeed.inbox (table_name, op, reason) VALUES (forgotten, 'reset', reason);
END
$$;

REVOKE ALL ON FUNCTION pgfeed.forget FROM PUBLIC;
