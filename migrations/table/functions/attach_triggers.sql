-- Gives a table its own trigger function, and takes its triggers as they then are. The caller has locked it.
CREATE OR REPLACE FUNCTION pgfeed.attach_triggers(t pgfeed.tracked) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- Triggers fire in the order of their names, and this one should come early.
    EXECUTE format('CREATE OR REPLACE TRIGGER _pgfeed_capture AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW EXECUTE FUNCTION %s(%L)',
                   t.relation, pgfeed.capture_function(t.name), t.name);
    PERFORM pgfeed.complete_triggers(t.name, member) FROM pgfeed.members_of(t.relation);
    PERFORM pgfeed.let_owners_add_partitions(t);
    UPDATE pgfeed.known_members k SET (capture_version, truncate_version) =
        (SELECT now.capture_version, now.truncate_version FROM pgfeed.triggers_on(k.member, t.name) now)
    WHERE k.table_name = t.name AND logged_rows IS NULL;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.attach_triggers FROM PUBLIC;
