-- Returns NULL if a table's trigger function no longer fits it. Otherwise it returns the table's name in the log, its description
-- if that has changed, the condition of spell_match, and then the names of the key. It is called once, as describe_once is.
-- Written is the stamp of the description that the function was written for.
CREATE OR REPLACE FUNCTION pgfeed.check_once(target regclass, numbers smallint[], installation text, chosen_key smallint[], table_name text, written text[])
RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    description jsonb;
    present text[];
BEGIN
    IF written[1] = pgfeed.table_version(target) THEN
        RETURN ARRAY[table_name, NULL] || written[4:];
    END IF;
    description := pgfeed.describe_once(target, numbers, installation, chosen_key);
    present := pgfeed.stamp(description);
    RETURN CASE WHEN present[2] = written[2] THEN ARRAY[table_name, CASE WHEN present[3] <> written[3] THEN description::text END] || present[4:] END;
END
$$;
