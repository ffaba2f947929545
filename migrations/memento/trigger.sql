CREATE TRIGGER pgfeed_notify AFTER UPDATE ON sync FOR EACH ROW
WHEN (NEW.is_master = 1 AND
      (NEW.block_num, NEW.block_id, NEW.irreversible, NEW.is_master) IS DISTINCT FROM
      (OLD.block_num, OLD.block_id, OLD.irreversible, OLD.is_master))
EXECUTE FUNCTION pgfeed.memento_notify();
