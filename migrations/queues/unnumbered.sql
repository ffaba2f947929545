SELECT CASE WHEN to_regproc('pgfeed.groups_lock') IS NULL THEN 1 ELSE 3 END
