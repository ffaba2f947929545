-- Tells whether the client's present statement has logged an 'insert', or a 'rewrite' of a row that its transaction had written.
-- Only then can a trigger be late, which spares most changes a look at their table.
CREATE OR REPLACE FUNCTION pgfeed.statement_has(logged text) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT current_setting('pgfeed.last_' || logged, true) IS NOT DISTINCT FROM encode(timestamptz_send(statement_timestamp()), 'hex')
$$;
