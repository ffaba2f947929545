-- Logs a table's columns if they, or the labels and fields of their types, are not those that it logged last.
CREATE OR REPLACE FUNCTION pgfeed.log_schema(INOUT state pgfeed.log_state, notice pgfeed.notices, t pgfeed.tracked, description jsonb, is_forced boolean)
LANGUAGE plpgsql AS $$
DECLARE
    present_columns jsonb := coalesce(description -> 'columns', t.announced_columns);
    -- No trigger hears of a change to a type, so the catalog is asked as it is now.
    present_types text := CASE WHEN t.relation IS NULL THEN t.announced_types ELSE pgfeed.types_digest(t.relation, t.column_numbers) END;
BEGIN
    IF is_forced OR (present_columns, present_types) IS DISTINCT FROM (t.announced_columns, t.announced_types) THEN
        INSERT INTO pgfeed.notices
        SELECT notice.received_at, notice.after_seq, notice.tx, t.name, NULL,
               array_to_json(ARRAY(SELECT c FROM jsonb_to_recordset(present_columns) c (name text, type text))), state.generation, state.generation,
               t.announced_columns;
        UPDATE pgfeed.tracked SET (announced_columns, announced_types) = (present_columns, present_types) WHERE name = t.name;
        state.noticed_at := notice.received_at;
    END IF;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.log_schema FROM PUBLIC;
