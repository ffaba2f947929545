SELECT CASE WHEN to_regclass('pgfeed.notices') IS NULL THEN 4 ELSE 13 END
