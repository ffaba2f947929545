-- Returns the unique indexes that could be a table's key. Rows are found and sorted by them, so each has its columns' own order.
CREATE OR REPLACE FUNCTION pgfeed.key_index(target regclass)
RETURNS TABLE (index oid, numbers smallint[], classes oid[], is_primary boolean, is_identity boolean) LANGUAGE sql STABLE ROWS 2 AS $$
    SELECT indexrelid, numbers, classes, indisprimary, indisreplident FROM pg_index, LATERAL (
        SELECT array_agg(indkey[position] ORDER BY position) AS numbers, array_agg(indclass[position] ORDER BY position) AS classes,
               bool_and(indisprimary OR EXISTS (SELECT FROM pg_attribute a, pg_opclass c WHERE (attrelid, attnum, c.oid) = (target, indkey[position], indclass[position])
                                                AND attnotnull AND opcdefault AND attcollation = indcollation[position])) AS is_plain
        FROM generate_series(0, indnkeyatts - 1) position) parts
    WHERE indrelid = target AND indisunique AND indimmediate AND (indisvalid OR indisprimary) AND indpred IS NULL AND is_plain
$$;
