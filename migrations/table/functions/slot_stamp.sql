-- Changes with anything but the slot itself that could make the slot miss a row of the inbox, or mean other tables.
CREATE OR REPLACE FUNCTION pgfeed.slot_stamp() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN left(md5(concat(pgfeed.installation(), pgfeed.slot_name(), ARRAY(
        SELECT concat_ws(' ', p.oid, p.xmin, r.oid) FROM pg_publication p LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = 'pgfeed.inbox'::regclass
        WHERE pubname IN ('pgfeed_inbox', 'pgfeed_tables') ORDER BY pubname))), 12);
END
$$;

REVOKE ALL ON FUNCTION pgfeed.slot_stamp FROM PUBLIC;
