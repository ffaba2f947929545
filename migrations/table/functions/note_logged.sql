-- Makes statement_has true.
CREATE OR REPLACE FUNCTION pgfeed.note_logged(logged text) RETURNS text LANGUAGE sql AS $$
    SELECT set_config('pgfeed.last_' || logged, encode(timestamptz_send(statement_timestamp()), 'hex'), true)
$$;
