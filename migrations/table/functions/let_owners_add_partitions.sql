-- A new partition gets the trigger in the name of whoever makes it.
CREATE OR REPLACE FUNCTION pgfeed.let_owners_add_partitions(t pgfeed.tracked) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    needed record;
BEGIN
    FOR needed IN
        SELECT DISTINCT owner, tgfoid::regproc AS function FROM pgfeed.members_of(t.relation) JOIN pg_trigger ON tgrelid = member
        WHERE kind = 'p' AND tgname = '_pgfeed_capture' AND NOT has_function_privilege(owner, tgfoid, 'EXECUTE')
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', needed.function, needed.owner);
    END LOOP;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.let_owners_add_partitions FROM PUBLIC;
