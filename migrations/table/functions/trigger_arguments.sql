-- Returns the arguments that pg_trigger has as bytes.
CREATE OR REPLACE FUNCTION pgfeed.trigger_arguments(stored bytea) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT convert_from(decode(hex[1], 'hex'), getdatabaseencoding()) FROM regexp_matches(encode(stored, 'hex'), '((?:[1-9a-f].|0[1-9a-f])*)00', 'g') hex)
$$;

REVOKE ALL ON FUNCTION pgfeed.trigger_arguments FROM PUBLIC;
