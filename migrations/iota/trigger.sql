CREATE TRIGGER pgfeed_notify AFTER INSERT ON checkpoints FOR EACH ROW EXECUTE FUNCTION pgfeed.iota_notify();
