-- Tells whether a new row is still the table's, or a deleted row's key still free. It is false if it cannot tell.
CREATE OR REPLACE FUNCTION pgfeed.is_on_time(c pgfeed.captured, leaf regclass, match text) RETURNS boolean LANGUAGE plpgsql
SET row_security = off SET enable_seqscan = off SET jit = off AS $$
DECLARE
    is_there boolean;
BEGIN
    -- Asking by address takes no predicate lock that could fail a serializable writer.
    EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s r WHERE %s)', leaf, CASE WHEN c.new_place IS NULL THEN match ELSE 'r.ctid = $2' END)
        INTO is_there USING c.old_key, c.new_place;
    RETURN is_there = (c.new_place IS NOT NULL);
EXCEPTION WHEN transaction_rollback THEN
    RAISE;
WHEN OTHERS THEN
    RETURN false;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.is_on_time FROM PUBLIC;
