-- It is not immutable. Saying so makes Postgres call it once, while planning, and plan
-- again when the table that the constant names is altered. So a trigger learns of DDL at no cost.
CREATE OR REPLACE FUNCTION pgfeed.describe_once(target regclass, numbers smallint[], installation text, chosen_key smallint[] DEFAULT NULL)
RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE WHEN installation = pgfeed.installation() THEN pgfeed.describe(target, numbers, chosen_key) END;
END
$$;
