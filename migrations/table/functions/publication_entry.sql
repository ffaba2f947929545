-- Returns the id of a table's entry in a publication, unless that is missing or leaves out rows or columns. Version 14 has no such choices.
CREATE OR REPLACE FUNCTION pgfeed.publication_entry(publication name, member regclass) RETURNS oid LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT r.oid FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
            WHERE prrelid = member AND pubname = publication AND to_jsonb(r) ->> 'prqual' IS NULL AND to_jsonb(r) ->> 'prattrs' IS NULL);
END
$$;

GRANT EXECUTE ON FUNCTION pgfeed.publication_entry TO PUBLIC;
