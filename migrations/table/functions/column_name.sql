-- A query of the catalog would give a writer at REPEATABLE READ the name as of its snapshot.
CREATE OR REPLACE FUNCTION pgfeed.column_name(target regclass, number integer) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN has_column_privilege(target, number::smallint, 'SELECT') IS NOT NULL
        THEN (pg_identify_object_as_address('pg_class'::regclass, target, number)).object_names[3] END
$$;
