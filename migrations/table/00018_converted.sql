SET LOCAL enable_seqscan = DEFAULT;
SET LOCAL enable_bitmapscan = DEFAULT;

DROP TABLE pgfeed.old_changes, pgfeed.notices, pgfeed.ready;
DROP FUNCTION IF EXISTS pgfeed.spell_same_key, pgfeed.kept_columns, pgfeed.is_name_taken, pgfeed.types_digest;
