-- A new installation has no state yet, and neither has one that was loaded from a dump of the schema alone.
INSERT INTO pgfeed.log_state (generation, born_at, floor, floor_at, cursor_secret)
VALUES (gen_random_uuid(), now(), 0, now(), sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())))
ON CONFLICT DO NOTHING;

SELECT pgfeed.lock_log();
SELECT pgfeed.adopt_triggers();

-- Each tracked table is described again and its trigger function written anew, since describe and write_capture may have changed.
SELECT count(pgfeed.inspect(name)) FROM pgfeed.tracked WHERE relation IS NOT NULL;
SELECT count(pgfeed.write_capture(t)) FROM pgfeed.tracked t WHERE relation IS NOT NULL;
