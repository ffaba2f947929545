-- Gives each member of a table the capture that it should have, under the log's lock. It returns false if it should be called again.
-- An audit has no patience: it makes no writer wait for a table that is logged as it is, and mends nothing that an operator has done.
CREATE OR REPLACE FUNCTION pgfeed.switch_table(t pgfeed.tracked, is_patient boolean) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
DECLARE
    slot jsonb := pgfeed.slot_place();
    wants_wal boolean := slot IS NOT NULL AND NOT slot ? 'is_leaving' AND t.trigger_reason IS NULL;
    deadline timestamptz := clock_timestamp() + '50 ms';
    misfit record;
    is_done boolean := true;
BEGIN
    DELETE FROM pgfeed.wal_members WHERE table_name = t.name AND until_lsn IS NOT NULL AND (slot IS NULL OR until_lsn - '0/0' < (slot ->> 'lsn')::numeric);
    FOR misfit IN
        SELECT member, wants_wal AND m.kind IS NOT NULL AS to_wal
        FROM pgfeed.members_of(t.relation) m FULL JOIN (SELECT member, true AS is_listed FROM pgfeed.wal_members WHERE table_name = t.name AND until_lsn IS NULL) listed USING (member),
             pgfeed.triggers_on(member, t.name)
        WHERE CASE WHEN wants_wal AND m.kind IS NOT NULL
            THEN (is_listed AND marking = 'A' AND (kind = 'p' OR capturing = 'D' AND entry IS NOT NULL AND identity = 'f')) IS NOT TRUE
                AND (is_patient OR t.problem IS NULL) AND persistence = 'p' AND pg_has_role(owner, 'USAGE')
                -- A new partition is first checked by the rows that its trigger has logged.
                AND EXISTS (SELECT FROM pgfeed.known_members k WHERE k.table_name = t.name AND k.member = m.member AND logged_rows IS NULL)
            ELSE is_listed OR marking IS NOT NULL OR entry IS NOT NULL END
        -- A statement fires the trigger of the table that it names. So a partition is in the WAL only while all above it have theirs.
        ORDER BY (SELECT count(*) FROM pg_partition_ancestors(member)) * CASE WHEN wants_wal THEN 1 ELSE -1 END
    LOOP
        CONTINUE WHEN misfit.to_wal AND EXISTS (
            SELECT FROM pg_partition_ancestors(misfit.member) above, pgfeed.triggers_on(above, t.name) WHERE above <> misfit.member AND marking IS NULL);
        IF NOT is_patient AND clock_timestamp() > deadline THEN
            RETURN false;
        END IF;
        BEGIN
            IF misfit.to_wal AND NOT is_patient THEN
                EXECUTE format('LOCK ONLY %s NOWAIT', misfit.member);
            END IF;
            PERFORM pgfeed.switch_member(t.name, misfit.member, misfit.to_wal);
        EXCEPTION WHEN OTHERS THEN
            IF is_patient THEN
                RAISE;
            ELSIF NOT misfit.to_wal THEN
                RETURN SQLSTATE NOT IN ('55P03', '40P01');
            END IF;
            is_done := is_done AND SQLSTATE NOT IN ('55P03', '40P01');
        END;
    END LOOP;
    RETURN is_done;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.switch_table FROM PUBLIC;
