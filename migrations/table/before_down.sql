-- Earlier formats have no capture from the WAL.
DO $$
BEGIN
    IF to_regproc('pgfeed.leave_wal') IS NOT NULL THEN
        PERFORM pgfeed.leave_wal(name) FROM pgfeed.tracked;
        PERFORM pgfeed.unpublish();
    END IF;
END
$$;
