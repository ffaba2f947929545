-- Returns the type under any domains.
CREATE OR REPLACE FUNCTION pgfeed.base_type(type_id oid) RETURNS oid LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT pgfeed.base_type(typbasetype) FROM pg_type WHERE oid = type_id AND typtype = 'd'), type_id);
END
$$;

GRANT EXECUTE ON FUNCTION pgfeed.base_type TO PUBLIC;
