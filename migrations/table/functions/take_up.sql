-- Tracks a new table that has a tracked name, or stores why it cannot. The caller has just inspected that name.
CREATE OR REPLACE FUNCTION pgfeed.take_up(tracked_name text) RETURNS void LANGUAGE plpgsql SET lock_timeout = '100ms' SET lc_monetary = 'C' AS $$
DECLARE
    t pgfeed.tracked := (SELECT t FROM pgfeed.tracked t WHERE name = tracked_name AND is_wanted);
    target regclass := pgfeed.successor(t);
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = target);
BEGIN
    IF target IS NULL THEN
        RETURN;
    -- A trigger would run a stranger's casts as the role that ran the migrations.
    ELSIF owner::text IS DISTINCT FROM t.owner_name AND NOT pg_has_role(owner, current_user, 'MEMBER') THEN
        RAISE 'it has another owner';
    ELSIF EXISTS (SELECT FROM pgfeed.tracked WHERE relation = target) THEN
        RAISE 'it is tracked under its earlier name';
    END IF;
    PERFORM set_config('lc_monetary', t.lc_monetary, true);
    PERFORM pgfeed.track(target, NULL);
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    UPDATE pgfeed.tracked SET catalog_version = NULL WHERE name = tracked_name;
WHEN OTHERS THEN
    UPDATE pgfeed.tracked SET refusal = SQLERRM WHERE name = tracked_name;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.take_up FROM PUBLIC;
