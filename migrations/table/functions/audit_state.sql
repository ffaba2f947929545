-- Returns a "digest" that changes with any DDL on some tables, and whether the audit has seen them as they are. It writes nothing.
CREATE OR REPLACE FUNCTION pgfeed.audit_state(names jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT json_build_object('digest', string_agg(present, ' ' ORDER BY name), 'is_audited', bool_and(present IS NOT DISTINCT FROM t.catalog_version))
            FROM pgfeed.tracked t, pgfeed.catalog_version(t) present WHERE name = ANY (ARRAY(SELECT jsonb_array_elements_text(names))) AND is_wanted);
END
$$;

REVOKE ALL ON FUNCTION pgfeed.audit_state FROM PUBLIC;
