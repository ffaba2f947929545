-- Names an operator of a btree's class by its strategy. Not every type calls them = and >.
CREATE OR REPLACE FUNCTION pgfeed.operator_of(class oid, strategy integer) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_opclass c, pg_amop, pg_operator o
    WHERE c.oid = class AND (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, strategy) AND o.oid = amopopr);
END
$$;
