-- Servers count time in microseconds since 1970.
CREATE OR REPLACE FUNCTION pgfeed.micros(at timestamptz) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT (extract(epoch FROM at) * 1000000)::bigint
$$;

GRANT EXECUTE ON FUNCTION pgfeed.micros TO PUBLIC;
