-- Writes the SQL for a filter, which is a condition as spell_condition takes it. "Matches" is the condition
-- on a row r. "Candidates" stands for the table, without the rows that one of its indexes rules out.
--
-- Postgres could be left to choose, but by a wrong guess it would read the whole table in the order of its key.
-- So an index serves only if it has the rows in that order too, or if it has so few that they can be sorted.
CREATE OR REPLACE FUNCTION pgfeed.spell_filter(target regclass, source text, description jsonb, wanted jsonb, OUT matches text, OUT candidates text)
LANGUAGE plpgsql AS $$
DECLARE
    few CONSTANT integer := 20000;
    spelled record := pgfeed.spell_condition(target, description, wanted);
    condition text;
    has_few boolean;
BEGIN
    matches := spelled.matches;
    candidates := coalesce('(SELECT * FROM ' || source || ' r WHERE ' || spelled.ordered || ')', source);
    FOREACH condition IN ARRAY coalesce(spelled.indexed[1:8], '{}') LOOP
        EXECUTE format('SELECT count(*) < %1$s FROM (SELECT FROM %2$s r WHERE %3$s LIMIT %1$s) found', few, source, condition) INTO has_few;
        IF has_few THEN
            -- OFFSET keeps the order of the key from being pushed down.
            candidates := format('(SELECT * FROM %s r WHERE %s OFFSET 0)', source, condition);
            RETURN;
        END IF;
    END LOOP;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.spell_filter FROM PUBLIC;
