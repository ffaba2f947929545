-- Returns the rows of some transactions in order, until there are "most" or they fill the budget.
-- Each range is a transaction's id and run, and may go on with the ids of the inbox after and through which its rows lie.
CREATE OR REPLACE FUNCTION pgfeed.waiting_rows(ranges bigint[], most integer, budget integer) RETURNS TABLE (
    range integer, id bigint, bytes integer, table_name text, origin oid, op text, key json, data json, old json, context text, written_at timestamptz,
    description text, reason text, old_place tid, new_place tid, is_late boolean, standing json, standing_place tid
) LANGUAGE sql STABLE AS $$
    SELECT range, id, size, table_name, origin::oid, CASE WHEN op = 'reset' AND pgfeed.is_former_partition(table_name, origin) THEN 'nothing' ELSE op END,
           key, data, old, context, written_at, description, reason, old_place, new_place, is_late, standing, standing_place
    FROM (
        SELECT *, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM (
            -- A row of an earlier format has no size, and may have been compressed a hundredfold.
            SELECT range, i.*, coalesce(octet_length(context), 0) + coalesce(octet_length(description), 0) + coalesce(bytes, least(
                       (coalesce(pg_column_size(data), 0) + coalesce(pg_column_size(old), 0))::bigint
                       * CASE WHEN coalesce(pg_column_compression(data), pg_column_compression(old)) IS NULL THEN 1 ELSE 100 END, budget)::integer) AS size
            FROM generate_subscripts(ranges, 1) range, LATERAL (
                SELECT * FROM pgfeed.inbox
                WHERE xact = ranges[range][1]::text::xid8 AND xact_run = pgfeed.time_of(ranges[range][2])
                  AND id > coalesce(ranges[range][3], 0) AND id <= coalesce(ranges[range][4], 9223372036854775807) ORDER BY id LIMIT most) i
            LIMIT most) waiting) sized
    WHERE before < budget
$$;

REVOKE ALL ON FUNCTION pgfeed.waiting_rows FROM PUBLIC;
