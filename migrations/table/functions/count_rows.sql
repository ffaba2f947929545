-- Counts the rows of a partition that no audit has checked. One that comes and goes between two audits is known only by this.
CREATE OR REPLACE FUNCTION pgfeed.count_rows(t pgfeed.tracked, origin regclass, added bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pgfeed.known_members WHERE table_name = t.name AND member = origin AND logged_rows IS NULL) THEN
        INSERT INTO pgfeed.known_members AS k (table_name, member, logged_rows) VALUES (t.name, origin, added)
        ON CONFLICT (table_name, member) DO UPDATE SET logged_rows = k.logged_rows + added;
        UPDATE pgfeed.tracked SET catalog_version = NULL WHERE name = t.name AND catalog_version IS NOT NULL;
    END IF;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.count_rows FROM PUBLIC;
