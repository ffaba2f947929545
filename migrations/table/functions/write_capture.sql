-- Each table has a trigger function of its own, whose SQL names its columns. Every connection that writes the table keeps its
-- text and its plans. So it is short, and leaves its constants to two more functions, which cost nothing until they run, and its
-- work to those that all tables share. adopt_triggers reads the text of the one for unusual changes.
-- Writers run it during an upgrade too, so whatever it calls must go on taking its arguments.
--
-- Writes them for a table's stored description. They belong to whoever
-- ran the migrations, as pgfeed.capture does, whichever role tracks the table.
CREATE OR REPLACE FUNCTION pgfeed.write_capture(t pgfeed.tracked) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $write$
DECLARE
    settings text := (
        SELECT string_agg(format('SET %s = %L', name, value), ' ') FROM (VALUES
            ('TimeZone', 'UTC'), ('DateStyle', 'ISO, MDY'), ('IntervalStyle', 'postgres'),
            ('bytea_output', 'hex'), ('extra_float_digits', '1'), ('lc_monetary', t.lc_monetary)
        ) pinned (name, value) WHERE name = ANY ((t.description ->> 'settings')::text[]));
    own text := pgfeed.capture_function(t.name);
    choice text := format('%L, %L, %L', t.column_numbers, pgfeed.installation(), t.key_numbers);
BEGIN
    EXECUTE format('CREATE OR REPLACE FUNCTION %s_fit(regclass) RETURNS text[] LANGUAGE sql IMMUTABLE AS %L',
        own, format('SELECT pgfeed.check_once($1, %s, %L, %L)', choice, t.name, pgfeed.stamp(t.description)));
    EXECUTE format('CREATE OR REPLACE FUNCTION %s_row(c pgfeed.captured, leaf oid, op text, old record, new record) RETURNS void LANGUAGE plpgsql AS %L', own, format($$
BEGIN
    PERFORM pgfeed.capture_row(%L, pgfeed.describe_once(%L, %s), %L, %L, %L, leaf, op, old, new, c.new_place, c.new_cmin, c.new_xmax, c.old_place, %L);
END$$, t.name, t.relation::oid, choice, t.columns, t.layout, t.lc_monetary, t.key_names));
    EXECUTE format('CREATE OR REPLACE FUNCTION %s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp %s AS %L', own, settings, format($$
DECLARE c pgfeed.captured;BEGIN BEGIN c:=(%1$s,OLD.ctid,OLD.xmin,NEW.ctid,NEW.xmax,NEW.cmin);EXCEPTION WHEN OTHERS THEN END;
IF NOT pgfeed.log_change(c,TG_RELID,%2$s_fit(%3$L)) THEN PERFORM %2$s_row(c,TG_RELID,TG_OP,OLD,NEW);END IF;RETURN NEW;END$$,
        coalesce(pgfeed.spell_change(t.description), 'NULL,NULL,NULL,NULL'), own, t.relation::oid));
    -- It runs for each statement on a table that is captured from the WAL. Setting search_path would double its cost, so it names every schema.
    EXECUTE format('CREATE OR REPLACE FUNCTION %s_mark() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS %L', own, format($$
BEGIN IF %1$s IS NOT NULL OR %2$s OR coalesce(pg_catalog.current_setting('pgfeed.context',true),'') OPERATOR(pg_catalog.<>) coalesce(pg_catalog.current_setting('pgfeed.marked',true),'')
THEN PERFORM pgfeed.mark(%3$L,%1$s,CASE WHEN %2$s THEN TG_RELID END);END IF;RETURN NULL;END$$,
        format('pgfeed.describe_if_changed(%L, %s, %L, %L)', t.relation::oid, choice, t.description ->> 'table_version', md5((t.description - 'table_version')::text)),
        format('(TG_RELID OPERATOR(pg_catalog.<>) %1$L AND coalesce(pg_catalog.pg_partition_root(TG_RELID)::pg_catalog.oid OPERATOR(pg_catalog.<>) %1$L,true))', t.relation::oid), t.name));
    EXECUTE format('REVOKE ALL ON FUNCTION %s, %1$s_row, %1$s_mark FROM PUBLIC', own);
END
$write$;

REVOKE ALL ON FUNCTION pgfeed.write_capture FROM PUBLIC;
