-- Returns why a table's changes cannot be logged, or NULL.
CREATE OR REPLACE FUNCTION pgfeed.find_problem(t pgfeed.tracked) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    key_method text := (SELECT amname FROM pg_class c JOIN pg_am a ON a.oid = relam WHERE c.oid = (t.description ->> 'key_index')::oid);
    definer oid := (SELECT proowner FROM pg_proc WHERE oid = 'pgfeed.capture'::regproc);
BEGIN
    RETURN CASE
        WHEN pgfeed.successor(t) IS NOT NULL THEN 'another table has taken its name'
        WHEN key_method IS NULL THEN CASE WHEN t.key_names IS NULL THEN 'it has no primary key, or a deferrable one'
            ELSE 'the unique index of its key is gone, or a column of it may be NULL' END
        WHEN key_method <> 'btree' THEN 'its primary key is WITHOUT OVERLAPS, so its rows have no order'
        WHEN pgfeed.has_children(t.relation) AND NOT t.ignores_children THEN 'it has children by inheritance, whose rows its triggers would miss'
        WHEN NOT has_table_privilege(definer, t.relation, 'SELECT') THEN 'the role that ran pgfeed migrate lacks SELECT on it'
        ELSE (SELECT CASE
            WHEN bool_or(persistence <> 'p') THEN 'it or a partition is unlogged or temporary'
            WHEN bool_or(coalesce(capturing, 'D') IN ('D', 'R') AND (marking IS NULL OR kind = 'p')) THEN 'its trigger _pgfeed_capture is disabled or gone'
            WHEN bool_or(marking IN ('D', 'R')) THEN 'its trigger _pgfeed_mark is disabled'
            WHEN bool_or(marking IS NOT NULL AND kind = 'r' AND entry IS NULL) THEN 'it or a partition has left the publication pgfeed_tables'
            WHEN bool_or(marking IS NOT NULL AND kind = 'r' AND identity <> 'f') THEN 'it or a partition has lost its REPLICA IDENTITY FULL'
        END FROM pgfeed.members_of(t.relation), pgfeed.triggers_on(member, t.name))
    END;
END
$$;
