-- pgfeed: commit

-- Every change of a list has left this loss, and then the columns as they were named at that time.
UPDATE pgfeed.tracked t SET masked_before = anew.at, mask = ARRAY(
    SELECT unnest(t.columns) UNION
    SELECT name FROM json_to_recordset((
        SELECT columns FROM pgfeed.notices WHERE table_name = t.name AND reason IS NULL AND received_at > anew.at ORDER BY received_at LIMIT 1)) c (name text))
FROM (
    SELECT table_name, max(at) AS at FROM (
        SELECT table_name, received_at FROM pgfeed.notices WHERE reason = 'it was tracked anew'
        UNION ALL SELECT table_name, clock_timestamp() FROM pgfeed.inbox WHERE reason = 'it was tracked anew') losses (table_name, at)
    GROUP BY table_name) anew
WHERE anew.table_name = t.name AND t.columns IS NOT NULL;
