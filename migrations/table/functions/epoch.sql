-- Changes whenever the log may have become another one: by a restart, a failover, a restore or a new installation.
CREATE OR REPLACE FUNCTION pgfeed.epoch() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT concat_ws(' ', oid, xmin, pgfeed.micros(pg_postmaster_start_time())) FROM pg_type WHERE oid = 'pgfeed.tracked'::regtype);
END
$$;

GRANT EXECUTE ON FUNCTION pgfeed.epoch TO PUBLIC;
