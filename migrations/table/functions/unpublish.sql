-- Undoes publish.
CREATE OR REPLACE FUNCTION pgfeed.unpublish() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DROP PUBLICATION IF EXISTS pgfeed_inbox, pgfeed_tables;
    IF pgfeed.publication_entry('pgfeed', 'pgfeed.changes') IS NOT NULL THEN
        ALTER PUBLICATION pgfeed DROP TABLE pgfeed.changes;
    END IF;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.unpublish FROM PUBLIC;
