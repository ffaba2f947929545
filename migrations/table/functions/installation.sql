-- Changes when the database is restored or upgraded, and its object ids with it.
CREATE OR REPLACE FUNCTION pgfeed.installation() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT md5(concat_ws(' ', oid, xmin)) FROM pg_type WHERE oid = 'pgfeed.tracked'::regtype);
END
$$;
