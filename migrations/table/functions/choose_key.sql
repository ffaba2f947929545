-- Returns the columns of a table's key, or NULL for its primary key. Typed are those of --key, and earlier those that it had.
CREATE OR REPLACE FUNCTION pgfeed.choose_key(target regclass, typed text[], earlier text[]) RETURNS smallint[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    named smallint[] := pgfeed.column_numbers(target, coalesce(pgfeed.named_columns(target, typed), earlier));
    choices text[] := ARRAY(SELECT DISTINCT array_to_string(pgfeed.column_names(target, numbers), ',') FROM pgfeed.key_index(target) ORDER BY 1);
    chosen record;
BEGIN
    SELECT * INTO chosen FROM (SELECT *, numbers @> named AND numbers <@ named AS is_named FROM pgfeed.key_index(target)) k
    WHERE is_named OR typed IS NULL AND (is_primary OR is_identity OR cardinality(choices) = 1)
    ORDER BY is_named IS TRUE DESC, is_primary DESC, is_identity DESC LIMIT 1;
    IF FOUND THEN
        RETURN CASE WHEN NOT chosen.is_primary THEN chosen.numbers END;
    ELSIF choices = '{}' THEN
        RAISE 'it has no primary key, or a deferrable one, and no unique index on NOT NULL columns';
    ELSIF typed IS NULL THEN
        RAISE 'it has no primary key, and several unique indexes; choose one with --key %', array_to_string(choices, ' or --key ');
    END IF;
    RAISE 'it has no unique index on those columns, or one of them is not NOT NULL; it can have --key %', array_to_string(choices, ' or --key ');
END
$$;

REVOKE ALL ON FUNCTION pgfeed.choose_key FROM PUBLIC;
