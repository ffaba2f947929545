-- Tells whether another table now has the name by which this one is tracked.
CREATE OR REPLACE FUNCTION pgfeed.is_name_taken(t pgfeed.tracked) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_class WHERE relname = (parse_ident(t.name))[2]::name AND oid <> t.relation AND relkind IN ('r', 'p')
                   AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = (parse_ident(t.name))[1]::name));
END
$$;
