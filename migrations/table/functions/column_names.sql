-- Returns the names of some columns, in the order given.
CREATE OR REPLACE FUNCTION pgfeed.column_names(target regclass, numbers smallint[]) RETURNS text[] LANGUAGE sql STABLE STRICT AS $$
    SELECT ARRAY(SELECT pgfeed.column_name(target, number) FROM unnest(numbers) number)
$$;
