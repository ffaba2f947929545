-- Brings what is known of a table up to date, under the log's lock. One that has no installation yet is taken as it is found.
CREATE OR REPLACE FUNCTION pgfeed.inspect(inspected text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    was pgfeed.tracked := (SELECT t FROM pgfeed.tracked t WHERE name = inspected AND relation IS NOT NULL);
    t pgfeed.tracked := was;
    is_first boolean := was.installation IS NULL;
    is_restored boolean := was.installation IS DISTINCT FROM pgfeed.installation();
    key_numbers smallint[];
    members record;
    reason text;
BEGIN
    IF t.name IS NULL THEN
        RETURN;
    ELSIF NOT EXISTS (SELECT FROM pg_class WHERE oid = t.relation) THEN
        PERFORM pgfeed.forget(t.name, 'it was dropped');
        RETURN;
    END IF;

    -- The version comes first, so that whatever is altered meanwhile causes another inspection.
    t.catalog_version := pgfeed.catalog_version(t);
    t.installation := pgfeed.installation();
    t.problem := pgfeed.find_problem(t);
    IF is_restored THEN
        t.column_numbers := pgfeed.restored_numbers(t.relation, t.columns, t.layout);
        IF t.column_numbers = '{}' AND NOT is_first THEN
            reason := 'its columns were altered just before its backup, so only its key is logged until it is tracked again with --columns';
        END IF;
    END IF;
    t.layout := CASE WHEN t.columns IS NOT NULL THEN pgfeed.layout_of(t.relation) END;
    t.description := pgfeed.describe(t.relation, t.column_numbers);
    IF t.columns IS NOT NULL THEN
        SELECT coalesce(array_agg(name ORDER BY number), '{}'), coalesce(array_agg(number ORDER BY number), '{}') INTO t.columns, t.column_numbers
        FROM jsonb_to_recordset(t.description -> 'columns') kept (name text, number smallint);
    END IF;
    SELECT oid, conkey INTO t.key_constraint, key_numbers FROM pg_constraint WHERE conrelid = t.relation AND contype = 'p';
    t.key_labels := ARRAY(SELECT oid || ' ' || enumlabel FROM pg_enum WHERE enumtypid IN (SELECT pgfeed.used_types(t.relation, key_numbers)));

    members := pgfeed.inspect_members(t, is_restored, CASE
        WHEN is_first THEN ''
        WHEN t.problem IS DISTINCT FROM was.problem THEN coalesce(t.problem, 'it was not logged for a time, because ' || was.problem)
        WHEN is_restored THEN CASE WHEN t.description -> 'key' <> was.description -> 'key' THEN 'its primary key was changed' ELSE reason END
        -- ALTER TYPE, which may rewrite the keys, makes the constraint anew.
        WHEN t.key_constraint IS DISTINCT FROM was.key_constraint THEN 'its primary key was changed'
        WHEN NOT t.key_labels @> was.key_labels THEN 'an enum label in its primary key was renamed'
    END);
    IF members.reason <> '' THEN
        INSERT INTO pgfeed.inbox (table_name, op, reason) VALUES (t.name, 'reset', members.reason) RETURNING id INTO t.baseline_id;
    END IF;

    IF is_restored OR t.description <> was.description OR t.layout <> was.layout THEN
        PERFORM pgfeed.write_capture(t);
    END IF;
    IF t.announced_columns IS NULL THEN
        t.announced_columns := t.description -> 'columns';
        t.announced_types := pgfeed.types_digest(t.relation, t.column_numbers);
    ELSIF is_first OR t.description <> was.description OR t.announced_types IS DISTINCT FROM pgfeed.types_digest(t.relation, t.column_numbers) THEN
        -- USING can give every row another value of the same type. With a reason, the sequencer announces the columns although they look alike.
        reason := CASE WHEN members.is_rewritten AND NOT is_restored AND t.description -> 'columns' = was.description -> 'columns' THEN 'rewritten' END;
        INSERT INTO pgfeed.inbox (table_name, op, description, reason) VALUES (t.name, 'schema', t.description, reason);
    END IF;

    -- This comes last, since it holds up a partition's writers until the commit.
    PERFORM pgfeed.let_owners_add_partitions(t);
    IF NOT members.is_done THEN
        t.catalog_version := NULL;
    ELSIF t.problem IS NULL AND NOT pgfeed.mend_triggers(t) THEN
        t.catalog_version := NULL;
    END IF;
    UPDATE pgfeed.tracked
    SET (columns, column_numbers, problem, installation, catalog_version, description, key_constraint, key_labels, baseline_id, announced_columns, announced_types, layout)
      = (t.columns, t.column_numbers, t.problem, t.installation, t.catalog_version, t.description, t.key_constraint, t.key_labels, t.baseline_id,
         t.announced_columns, t.announced_types, t.layout)
    WHERE name = t.name;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.inspect FROM PUBLIC;
