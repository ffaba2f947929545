-- Undoes micros.
CREATE OR REPLACE FUNCTION pgfeed.time_of(micros bigint) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT 'epoch'::timestamptz + micros * interval '1 microsecond'
$$;

GRANT EXECUTE ON FUNCTION pgfeed.time_of TO PUBLIC;
