-- Each tracked table's trigger function is written anew, since write_capture may have changed.
SELECT pgfeed.lock_log();
SELECT count(pgfeed.write_capture(t)) FROM pgfeed.tracked t WHERE relation IS NOT NULL AND installation = pgfeed.installation();
-- After a restore, and in format 1, no description can be trusted. Inspecting makes one, and writes the function.
SELECT count(pgfeed.inspect(name)) FROM pgfeed.tracked WHERE relation IS NOT NULL AND installation IS DISTINCT FROM pgfeed.installation();
