-- Ends the tracking of a table whose triggers are gone.
CREATE OR REPLACE FUNCTION pgfeed.forget(forgotten text, reason text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('DROP FUNCTION IF EXISTS %s CASCADE', pgfeed.capture_function(forgotten));
    DELETE FROM pgfeed.known_members WHERE table_name = forgotten;
    UPDATE pgfeed.tracked SET (relation, problem) = (NULL, NULL) WHERE name = forgotten;
    INSERT INTO pgfeed.inbox (table_name, op, reason) VALUES (forgotten, 'reset', reason);
END
$$;

REVOKE ALL ON FUNCTION pgfeed.forget FROM PUBLIC;
