CREATE TRIGGER pgfeed_notify AFTER INSERT ON pgfeed.inbox EXECUTE FUNCTION pgfeed.table_notify();
