-- Tables that were tracked in format 1 get their own trigger functions.
WITH shared AS (SELECT tgrelid FROM pg_trigger WHERE tgname = '_pgfeed_capture' AND tgfoid = 'pgfeed.capture'::regproc)
SELECT format('SELECT pgfeed.upgrade_triggers(%L)', name)
FROM pgfeed.tracked JOIN pg_class c ON c.oid = relation JOIN shared ON tgrelid = relation
WHERE pg_has_role(c.relowner, 'USAGE') AND problem IS NULL
UNION ALL
-- Until the last has, a writer may still be running pgfeed.capture as it was in that format, which needs these.
SELECT 'DROP VIEW IF EXISTS pgfeed.key_columns; DROP FUNCTION IF EXISTS pgfeed.key_sql, pgfeed.data_sql, pgfeed.standing_sql'
FROM pg_class WHERE oid = to_regclass('pgfeed.key_columns') AND pg_has_role(relowner, 'USAGE') AND NOT EXISTS (TABLE shared)
LIMIT 1
