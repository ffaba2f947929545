-- Returns another table that now has the name by which this one is tracked, or NULL.
CREATE OR REPLACE FUNCTION pgfeed.successor(t pgfeed.tracked) RETURNS regclass LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT oid FROM pg_class WHERE relname = (parse_ident(t.name))[2]::name AND oid IS DISTINCT FROM t.relation AND relkind IN ('r', 'p')
            AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = (parse_ident(t.name))[1]::name));
END
$$;
