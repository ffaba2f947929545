-- Finds the columns to keep after a restore. If one was renamed or dropped since the last audit, a name may now be another's, so none is kept.
CREATE OR REPLACE FUNCTION pgfeed.restored_numbers(target regclass, names text[], layout text[]) RETURNS smallint[] LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN (pgfeed.layout_of(target))[:cardinality(layout)] <> layout THEN '{}' ELSE pgfeed.column_numbers(target, names) END
$$;
