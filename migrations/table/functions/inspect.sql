-- Brings what is known of a table up to date, under the log's lock. One that has no installation yet is taken as it is found.
CREATE OR REPLACE FUNCTION pgfeed.inspect(inspected text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    was pgfeed.tracked := (SELECT t FROM pgfeed.tracked t WHERE name = inspected AND is_wanted);
    t pgfeed.tracked := was;
    is_first boolean := was.installation IS NULL;
    is_restored boolean := was.installation IS DISTINCT FROM pgfeed.installation();
    is_rewritten boolean;
    members record;
    reason text;
BEGIN
    IF t.name IS NULL THEN
        RETURN;
    ELSIF NOT EXISTS (SELECT FROM pg_class WHERE oid = t.relation) THEN
        IF t.relation IS NOT NULL THEN
            PERFORM pgfeed.forget(t.name, 'it was dropped', 'it was dropped');
        END IF;
        UPDATE pgfeed.tracked now SET (installation, catalog_version, refusal) = (pgfeed.installation(), pgfeed.catalog_version(now), NULL) WHERE name = t.name;
        RETURN;
    END IF;

    IF is_restored THEN
        t.column_numbers := pgfeed.restored_numbers(t.relation, t.columns, t.layout);
        t.key_numbers := pgfeed.column_numbers(t.relation, t.key_names);
        IF t.column_numbers = '{}' AND NOT is_first THEN
            reason := 'its columns were altered just before its backup, so only its key is logged until it is tracked again with --columns';
        END IF;
    END IF;
    -- The versions come first, so that whatever is altered meanwhile causes another inspection.
    t.types_version := pgfeed.describe_types(t.relation, t.column_numbers) ->> 'digest';
    t.catalog_version := pgfeed.catalog_version(t);
    t.installation := pgfeed.installation();
    t.owner_name := CASE WHEN pgfeed.successor(t) IS NULL THEN (SELECT relowner::regrole::text FROM pg_class WHERE oid = t.relation) ELSE was.owner_name END;
    t.description := pgfeed.describe(t.relation, t.column_numbers, t.key_numbers);
    t.problem := pgfeed.find_problem(t);
    t.trigger_reason := pgfeed.find_trigger_reason(t);
    t.key_names := pgfeed.column_names(t.relation, t.key_numbers);
    t.key_labels := ARRAY(SELECT oid || ' ' || enumlabel FROM pg_enum WHERE enumtypid IN (
        SELECT pgfeed.used_types(t.relation, ARRAY(SELECT jsonb_array_elements_text(nullif(t.description -> 'key_numbers', 'null')))::smallint[])));
    t.layout := CASE WHEN t.columns IS NOT NULL THEN pgfeed.layout_of(t.relation) END;
    IF t.columns IS NOT NULL THEN
        SELECT coalesce(array_agg(name ORDER BY number), '{}'), coalesce(array_agg(number ORDER BY number), '{}') INTO t.columns, t.column_numbers
        FROM jsonb_to_recordset(t.description -> 'columns') kept (name text, number smallint);
        t.former_names := ARRAY(SELECT unnest(was.former_names || was.columns) EXCEPT SELECT unnest(t.columns) ORDER BY 1);
        t.taken_names := ARRAY(SELECT unnest(t.former_names) INTERSECT SELECT unnest(t.layout) ORDER BY 1);
    END IF;

    PERFORM pgfeed.note_doubts(t.name) WHERE EXISTS (SELECT FROM pgfeed.wal_members WHERE table_name = t.name);
    is_rewritten := NOT is_restored AND EXISTS (SELECT FROM pgfeed.known_members JOIN pg_class c ON c.oid = member WHERE table_name = t.name AND file <> relfilenode);
    members := pgfeed.inspect_members(t, is_restored, CASE
        WHEN is_first THEN ''
        WHEN t.problem IS DISTINCT FROM was.problem THEN coalesce(t.problem, 'it was not logged for a time, because ' || was.problem)
        WHEN reason IS NOT NULL THEN reason
        WHEN NOT t.taken_names <@ was.taken_names THEN format('another column has taken the name of %s, which --columns lists', array_to_string(t.taken_names, ' and '))
        WHEN is_restored THEN CASE WHEN t.description -> 'key' <> was.description -> 'key' THEN 'its primary key was changed' END
        WHEN NOT pgfeed.is_same_key(was.description, t.description, is_rewritten) THEN 'its primary key was changed'
        WHEN NOT t.key_labels @> was.key_labels THEN 'an enum label in its primary key was renamed'
    END);
    IF members.reason <> '' THEN
        INSERT INTO pgfeed.inbox (table_name, op, reason) VALUES (t.name, 'reset', members.reason) RETURNING id INTO t.baseline_id;
    END IF;

    IF is_restored OR (t.description, t.layout, t.key_names) IS DISTINCT FROM (was.description, was.layout, was.key_names) THEN
        PERFORM pgfeed.write_capture(t);
    END IF;
    IF is_first OR (t.description - 'table_version', t.types_version) IS DISTINCT FROM (was.description - 'table_version', was.types_version) THEN
        -- USING can give every row another value of the same type. With a reason, the server announces the columns although they look alike.
        INSERT INTO pgfeed.inbox (table_name, op, description, reason)
        VALUES (t.name, 'schema', t.description, CASE WHEN is_rewritten AND t.description -> 'version' <> was.description -> 'version' THEN 'rewritten' END);
    END IF;

    -- These come last, since they hold up a partition's writers until the commit.
    PERFORM pgfeed.let_owners_add_partitions(t);
    IF NOT members.is_done THEN
        t.catalog_version := NULL;
    ELSIF t.problem IS NULL AND NOT pgfeed.mend_triggers(t) THEN
        t.catalog_version := NULL;
    END IF;
    IF NOT pgfeed.switch_table(t, false) THEN
        t.catalog_version := NULL;
    END IF;

    UPDATE pgfeed.tracked
    SET (columns, column_numbers, layout, former_names, taken_names, key_numbers, key_names, key_labels,
         owner_name, problem, trigger_reason, refusal, installation, catalog_version, types_version, description, baseline_id)
      = (t.columns, t.column_numbers, t.layout, t.former_names, t.taken_names, t.key_numbers, t.key_names, t.key_labels,
         t.owner_name, t.problem, t.trigger_reason, NULL, t.installation, t.catalog_version, t.types_version, t.description, t.baseline_id)
    WHERE name = t.name;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.inspect FROM PUBLIC;
