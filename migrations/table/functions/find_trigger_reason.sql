-- Returns why a table must keep its trigger although the WAL is the capture, or NULL.
CREATE OR REPLACE FUNCTION pgfeed.find_trigger_reason(t pgfeed.tracked) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    members oid[] := ARRAY(SELECT member FROM pgfeed.members_of(t.relation));
BEGIN
    RETURN coalesce(
        (SELECT format('the WAL lacks the values of its generated column %I', attname) FROM pg_attribute
         WHERE attrelid = t.relation AND attgenerated <> '' AND NOT attisdropped ORDER BY attnum LIMIT 1),
        (SELECT format('the WAL does not say how its column %I of the type %s reads as JSON', name, type)
         FROM jsonb_to_recordset(t.description -> 'columns') c (name text, type text, form text)
         WHERE form IS NULL OR form LIKE '%money' AND t.lc_monetary <> pgfeed.slot_place() ->> 'monetary' LIMIT 1),
        CASE
            WHEN NOT pg_has_role((SELECT proowner FROM pg_proc WHERE oid = 'pgfeed.capture'::regproc), (SELECT relowner FROM pg_class WHERE oid = t.relation), 'USAGE')
                THEN 'the role that ran pgfeed migrate does not own it'
            -- These writers fire no trigger for a statement, which the WAL needs to tell of DDL.
            WHEN EXISTS (SELECT FROM pg_inherits WHERE inhrelid = t.relation) THEN 'it can be written through the table that it inherits from'
            WHEN EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = ANY (members)) THEN 'a subscription writes it'
            WHEN EXISTS (SELECT FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
                         WHERE prrelid = ANY (members) AND pubname <> 'pgfeed_tables' AND to_jsonb(r) ->> 'prattrs' IS NOT NULL)
                THEN 'a publication lists some of its columns, so a full replica identity would make its updates fail'
        END);
END
$$;

REVOKE ALL ON FUNCTION pgfeed.find_trigger_reason FROM PUBLIC;
