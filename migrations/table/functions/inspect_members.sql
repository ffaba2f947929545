-- Compares a table's members with those that are known, and stores them. With a reason given, it only stores.
CREATE OR REPLACE FUNCTION pgfeed.inspect_members(t pgfeed.tracked, is_restored boolean, INOUT reason text, OUT is_done boolean)
LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    present pgfeed.known_members[] := ARRAY(
        SELECT (t.name, member, capture_version, truncate_version, file, NULL)::pgfeed.known_members
        FROM pgfeed.members_of(t.relation), pgfeed.triggers_on(member, t.name));
    deadline timestamptz := clock_timestamp() + '200 ms';
    added record;
    verdict text;
    unchecked regclass[] := '{}';
BEGIN
    SELECT coalesce(reason, CASE
               WHEN bool_or(p.member IS NULL) THEN 'a partition was detached or dropped'
               WHEN is_restored THEN NULL
               WHEN bool_or(k.logged_rows IS NULL AND (k.capture_version IS DISTINCT FROM p.capture_version
                            OR k.truncate_version <> coalesce(p.truncate_version, '')))
                   THEN 'its trigger was disabled or it left the publication for a time, or a partition was detached and attached again'
               WHEN bool_or(k.logged_rows IS NULL AND k.truncate_version IS NULL AND k.file <> p.file)
                   THEN 'a TRUNCATE may have emptied a partition that had no trigger for it yet'
           END)
    INTO reason
    FROM pgfeed.known_members k LEFT JOIN unnest(present) p ON p.member = k.member WHERE k.table_name = t.name;

    FOR added IN
        SELECT p.member, coalesce(k.logged_rows, 0) AS logged_rows
        FROM unnest(present) p LEFT JOIN pgfeed.known_members k ON k.table_name = t.name AND k.member = p.member
        WHERE k.member IS NULL OR k.logged_rows IS NOT NULL
    LOOP
        EXIT WHEN reason IS NOT NULL;
        -- The check reads the whole inbox, so it waits until that is short.
        verdict := CASE WHEN clock_timestamp() < deadline AND NOT EXISTS (SELECT FROM pgfeed.inbox OFFSET 20000)
                        THEN pgfeed.check_new_partition(added.member, added.logged_rows) END;
        reason := nullif(verdict, '');
        IF verdict IS NULL THEN
            unchecked := unchecked || added.member;
        END IF;
    END LOOP;

    is_done := reason IS NOT NULL OR unchecked = '{}';
    DELETE FROM pgfeed.known_members WHERE table_name = t.name AND member NOT IN (SELECT member FROM unnest(present));
    INSERT INTO pgfeed.known_members AS k SELECT * FROM unnest(present) WHERE is_done OR member <> ALL (unchecked)
    ON CONFLICT (table_name, member) DO UPDATE
    SET (capture_version, truncate_version, file, logged_rows) = (excluded.capture_version, excluded.truncate_version, excluded.file, NULL)
    WHERE k IS DISTINCT FROM excluded;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.inspect_members FROM PUBLIC;
