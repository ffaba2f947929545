-- Returns a table's description unless that still has the given version or digest. It is called once, as describe_once is.
CREATE OR REPLACE FUNCTION pgfeed.describe_if_changed(target regclass, numbers smallint[], installation text, chosen_key smallint[], version text, digest text)
RETURNS text LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    description jsonb;
BEGIN
    IF (version = pgfeed.table_version(target)) IS NOT TRUE THEN
        description := pgfeed.describe_once(target, numbers, installation, chosen_key);
    END IF;
    RETURN CASE WHEN md5((description - 'table_version')::text) <> digest THEN description::text END;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.describe_if_changed FROM PUBLIC;
