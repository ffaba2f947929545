-- +goose Up

-- The payload is constant, so Postgres folds the notifications of one commit into one.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION pgfeed.memento_notify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.pg_notify('pgfeed_memento', '');
    RETURN NULL;
END
$$;
-- +goose StatementEnd

CREATE TRIGGER pgfeed_notify AFTER UPDATE ON sync FOR EACH ROW
WHEN (NEW.is_master = 1 AND
      (NEW.block_num, NEW.block_id, NEW.irreversible, NEW.is_master) IS DISTINCT FROM
      (OLD.block_num, OLD.block_id, OLD.irreversible, OLD.is_master))
EXECUTE FUNCTION pgfeed.memento_notify();

-- A logical replica's apply worker fires only triggers that are enabled always.
-- That takes the table's owner; for anyone else the ordinary trigger serves.
-- +goose StatementBegin
DO $$ BEGIN
    ALTER TABLE sync ENABLE ALWAYS TRIGGER pgfeed_notify;
EXCEPTION WHEN insufficient_privilege THEN NULL;
END $$;
-- +goose StatementEnd

-- +goose Down

DROP TRIGGER IF EXISTS pgfeed_notify ON sync;
DROP FUNCTION IF EXISTS pgfeed.memento_notify();
