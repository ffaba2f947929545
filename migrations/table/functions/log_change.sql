-- Logs the usual change, or returns false for one that needs capture_row. Known is what check_once gives.
-- Each transaction pays for setting up every expression that it reaches, so the rare cases have their own.
CREATE OR REPLACE FUNCTION pgfeed.log_change(c pgfeed.captured, leaf oid, known text[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    -- The size of a value that is not compressed is known without reading it. It is NULL if the trigger has failed to spell the change.
    bytes bigint := coalesce(pg_column_size(c.old_row), 0)::bigint + coalesce(pg_column_size(c.new_row), 0) + pg_column_size(c.new_key);
    -- An assignment costs half as much as PERFORM.
    noted boolean;
BEGIN
    IF (known IS NOT NULL AND bytes <= pgfeed.largest_change() AND (c.old_key = c.new_key OR c.old_place IS NULL OR c.new_place IS NULL)) IS NOT TRUE THEN
        RETURN false;
    END IF;
    IF c.new_place IS NULL OR c.new_xmax <> 0 THEN
        IF pgfeed.statement_has(CASE WHEN c.new_place IS NULL THEN 'insert' ELSE 'rewrite' END) AND NOT pgfeed.is_on_time(c, leaf, known[3]) THEN
            RETURN false;
        END IF;
    END IF;
    IF c.old_place IS NULL THEN
        noted := pgfeed.statement_has('insert') OR pgfeed.note_logged('insert') IS NOT NULL;
    ELSIF age(c.old_xmin) <= 0 THEN
        noted := pgfeed.statement_has('rewrite') OR pgfeed.note_logged('rewrite') IS NOT NULL;
    END IF;
    INSERT INTO pgfeed.inbox (table_name, origin, op, key, data, old, description, bytes, old_place, new_place)
    VALUES (known[1], leaf, CASE WHEN c.old_place IS NULL THEN 'insert' WHEN c.new_place IS NULL THEN 'delete' ELSE 'update' END,
            json_object(known[4:], CASE WHEN c.new_place IS NULL THEN c.old_key ELSE c.new_key END), c.new_row, c.old_row, known[2], bytes, c.old_place, c.new_place);
    RETURN true;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.log_change FROM PUBLIC;
