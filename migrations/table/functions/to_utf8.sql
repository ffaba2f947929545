-- Converts text from the database's encoding. Some encodings store characters
-- that Unicode lacks, and one of those would fail every read of its row. Such a
-- character becomes U+FFFD or, where it must stay distinct, its bytes as \xNN
-- within a JSON string.
CREATE OR REPLACE FUNCTION pgfeed.to_utf8(stored text, keep_distinct boolean) RETURNS bytea LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    half integer;
BEGIN
    RETURN convert_to(stored, 'UTF8');
EXCEPTION WHEN untranslatable_character OR character_not_in_repertoire THEN
    half := length(stored) / 2;
    IF half > 0 THEN
        RETURN pgfeed.to_utf8(left(stored, half), keep_distinct) || pgfeed.to_utf8(substr(stored, half + 1), keep_distinct);
    ELSIF keep_distinct THEN
        RETURN convert_to(repeat(chr(92), 2) || 'x' || encode(convert_to(stored, getdatabaseencoding()), 'hex'), 'UTF8');
    END IF;
    RETURN decode('efbfbd', 'hex');
END
$$;

GRANT EXECUTE ON FUNCTION pgfeed.to_utf8 TO PUBLIC;
