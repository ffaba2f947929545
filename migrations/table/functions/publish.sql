-- Makes the publications that the slot reads, unless they are as they should be.
CREATE OR REPLACE FUNCTION pgfeed.publish() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    wanted record;
BEGIN
    PERFORM pgfeed.lock_log();
    FOR wanted IN
        -- From version 18, a full identity fails its table's updates unless generated columns are published.
        SELECT name, p.oid IS NULL AS is_new, format('publish = %L, publish_via_partition_root = false%s', actions,
                   CASE WHEN current_setting('server_version_num')::integer >= 180000 THEN ', publish_generated_columns = stored' END) AS options
        FROM (VALUES ('pgfeed_inbox', 'insert'), ('pgfeed_tables', 'insert, update, delete')) own (name, actions) LEFT JOIN pg_publication p ON pubname = name
        WHERE concat_ws(', ', CASE WHEN pubinsert THEN 'insert' END, CASE WHEN pubupdate THEN 'update' END, CASE WHEN pubdelete THEN 'delete' END) <> actions
           OR pubviaroot OR to_jsonb(p) ->> 'pubgencols' = 'n'
    LOOP
        EXECUTE format(CASE WHEN wanted.is_new THEN 'CREATE PUBLICATION %I WITH (%s)' ELSE 'ALTER PUBLICATION %I SET (%s)' END, wanted.name, wanted.options);
    END LOOP;
    IF pgfeed.publication_entry('pgfeed_inbox', 'pgfeed.inbox') IS NULL THEN
        ALTER PUBLICATION pgfeed_inbox SET TABLE pgfeed.inbox;
    END IF;
    -- A server with --wake wal hears of appends through the other publication.
    IF pgfeed.publication_entry('pgfeed', 'pgfeed.inbox') IS NOT NULL AND pgfeed.publication_entry('pgfeed', 'pgfeed.changes') IS NULL THEN
        ALTER PUBLICATION pgfeed ADD TABLE pgfeed.changes;
    END IF;

    UPDATE pgfeed.wal_members SET (installation, from_lsn) = (pgfeed.installation(), '0/0') WHERE until_lsn IS NULL AND installation <> pgfeed.installation();
END
$$;

REVOKE ALL ON FUNCTION pgfeed.publish FROM PUBLIC;
