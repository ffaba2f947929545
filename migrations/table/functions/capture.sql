-- The trigger for TRUNCATE. Its arguments are the table's name in the log, and then the columns to keep.
-- A table that was tracked in format 1 also has it for its rows, until upgrade_triggers has had the table's lock.
CREATE OR REPLACE FUNCTION pgfeed.capture() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns text[] := CASE WHEN TG_NARGS > 1 THEN TG_ARGV[1:] END;
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        INSERT INTO pgfeed.inbox (table_name, origin, op) VALUES (TG_ARGV[0], TG_RELID, 'reset');
    ELSE
        PERFORM pgfeed.capture_row(TG_ARGV[0], NULL, columns, NULL, 'C', TG_RELID, TG_OP, OLD, NEW, NEW.ctid, NEW.cmin, NEW.xmax, OLD.ctid);
    END IF;
    RETURN NULL;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.capture FROM PUBLIC;
