-- Whoever changes the table "tracked" has the log's lock, so revisions are committed in their order.
CREATE OR REPLACE FUNCTION pgfeed.revise() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.revision := (SELECT greatest(max(revision) + 1, pgfeed.micros(clock_timestamp())) FROM pgfeed.tracked);
    RETURN NEW;
END
$$;

CREATE OR REPLACE TRIGGER revise BEFORE INSERT OR UPDATE ON pgfeed.tracked FOR EACH ROW EXECUTE FUNCTION pgfeed.revise();
