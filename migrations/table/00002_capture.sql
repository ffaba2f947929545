-- +goose Up

-- The next three write SQL about a row, which is "$1", "$2" or "r.*". Operators
-- on json would refuse \u0000 and so abort the writer; to_json does not.

-- +goose StatementBegin
CREATE FUNCTION pgfeed.key_sql(target regclass, row_sql text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT 'json_build_object(' || string_agg(format('%L, concat((%s).%1$I)', name, row_sql), ', ' ORDER BY position) || ')'
            FROM pgfeed.key_columns WHERE relation = target);
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION pgfeed.data_sql(target regclass, columns text[], row_sql text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF columns IS NULL THEN
        RETURN format('to_json(%s)', row_sql);
    END IF;
    RETURN (SELECT format('(SELECT to_json(kept.*) FROM (SELECT %s) kept)', string_agg(format('(%s).%I', row_sql, attname), ', ' ORDER BY attnum))
            FROM pg_attribute WHERE attrelid = target AND attname = ANY (columns) AND attnum > 0);
END
$$;
-- +goose StatementEnd

-- Finds the row that this transaction has left under the key of $1.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.standing_sql(target regclass, leaf regclass, columns text[]) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT format('SELECT %s, r.cmin, r.xmax FROM ONLY %s r WHERE %s AND %s::text = $2 AND age(r.xmin) <= 0',
                          pgfeed.data_sql(target, columns, 'r.*'), leaf,
                          string_agg(format('r.%I OPERATOR(%s.=) ($1).%1$I', name, operators), ' AND '), pgfeed.key_sql(target, 'r.*'))
            FROM pgfeed.key_columns WHERE relation = target);
END
$$;
-- +goose StatementEnd

-- The arguments are the table's name in the log, and then the columns to keep.
-- It names no column itself, so that no change to the table can break it.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.capture() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET row_security = off SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET jit = off
SET TimeZone = 'UTC' SET DateStyle = 'ISO, MDY' SET IntervalStyle = 'postgres'
SET bytea_output = 'hex' SET extra_float_digits = 1 SET lc_monetary = 'C'
AS $$
DECLARE
    root regclass := coalesce(pg_partition_root(TG_RELID), TG_RELID);
    columns text[] := CASE WHEN TG_NARGS > 1 THEN TG_ARGV[1:] END;
    new_op text := lower(TG_OP);
    old_key json;
    new_key json;
    new_data json;
    standing json;
    standing_cmin cid;
    standing_xmax xid;
    is_current boolean;
BEGIN
    IF TG_OP <> 'TRUNCATE' THEN
        BEGIN
            EXECUTE 'SELECT ' || CASE TG_OP WHEN 'INSERT' THEN 'NULL' ELSE pgfeed.key_sql(root, '$1') END || ', '
                || CASE TG_OP WHEN 'DELETE' THEN 'NULL, NULL' ELSE pgfeed.key_sql(root, '$2') || ', ' || pgfeed.data_sql(root, columns, '$2') END
                INTO old_key, new_key, new_data USING OLD, NEW;
            IF old_key::text = new_key::text THEN
                old_key := NULL;
            ELSE
                new_op := 'insert';
            END IF;

            -- A trigger or function of the writer's may have changed the row again
            -- before this one fires, and that change is logged already.
            IF old_key IS NOT NULL THEN
                EXECUTE pgfeed.standing_sql(root, TG_RELID, columns) INTO standing, standing_cmin, standing_xmax USING OLD, old_key::text;
                IF standing IS NOT NULL THEN
                    -- A row that this same statement moved onto the key is logged next.
                    IF TG_OP = 'DELETE' THEN
                        old_key := NULL;
                    ELSIF NOT (standing_cmin = NEW.cmin AND standing_xmax = 0 AND NEW.xmax = 0) THEN
                        old_key := NULL;
                    END IF;
                END IF;
            END IF;
            IF new_key IS NOT NULL THEN
                is_current := NEW.xmax = 0;
                IF NOT is_current THEN
                    -- It may only be locked. Asking by address takes no predicate lock that could fail a serializable writer.
                    EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s WHERE ctid = $1)', TG_RELID::regclass) INTO is_current USING NEW.ctid;
                END IF;
                -- NEW lacks the values of virtual columns.
                IF is_current AND current_setting('server_version_num')::integer >= 180000 THEN
                    is_current := NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = TG_RELID AND attgenerated = 'v');
                END IF;
                IF NOT is_current THEN
                    EXECUTE pgfeed.standing_sql(root, TG_RELID, columns) INTO new_data, standing_cmin, standing_xmax USING NEW, new_key::text;
                END IF;
            END IF;
        EXCEPTION WHEN transaction_rollback THEN
            RAISE;
        WHEN OTHERS THEN
            RAISE WARNING 'pgfeed cannot log a change to %, and starts a new generation: %', root, SQLERRM;
            new_op := 'truncate';
        END;
    END IF;

    IF new_op = 'truncate' THEN
        INSERT INTO pgfeed.inbox (table_name, origin, op) VALUES (TG_ARGV[0], TG_RELID, 'reset');
        RETURN NULL;
    END IF;
    IF old_key IS NOT NULL THEN
        INSERT INTO pgfeed.inbox (table_name, origin, op, key) VALUES (TG_ARGV[0], TG_RELID, 'delete', old_key);
    END IF;
    IF new_data IS NOT NULL THEN
        INSERT INTO pgfeed.inbox (table_name, origin, op, key, data) VALUES (TG_ARGV[0], TG_RELID, new_op, new_key, new_data);
    END IF;
    RETURN NULL;
END
$$;
-- +goose StatementEnd

-- Returns the rows that follow a key, spelled as capture spells them.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.snapshot(table_name text, after json, most integer) RETURNS TABLE (key json, data json)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET row_security = off SET lock_timeout = '500ms' SET jit = off
SET TimeZone = 'UTC' SET DateStyle = 'ISO, MDY' SET IntervalStyle = 'postgres'
SET bytea_output = 'hex' SET extra_float_digits = 1 SET lc_monetary = 'C'
AS $$
DECLARE
    t pgfeed.tracked;
    source text;
    key_list text;
    conditions text[];
    condition text;
    found_rows integer;
BEGIN
    SELECT * INTO STRICT t FROM pgfeed.tracked WHERE name = table_name AND relation IS NOT NULL;
    -- Children by inheritance have no triggers, so their rows are left out.
    source := (SELECT CASE relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || t.relation FROM pg_class WHERE oid = t.relation);
    -- To a snapshot from before its lock, a table that was rewritten looks empty.
    EXECUTE format('LOCK %s IN ACCESS SHARE MODE', source);

    -- A row comparison could not name each column's own operator. So for a key
    -- (a, b) there are two ranges: a = $a AND b > $b, and then a > $a.
    SELECT string_agg(format('r.%I', name), ', ' ORDER BY position), array_agg(concat_ws(' AND ', equal, greater) ORDER BY position DESC)
    INTO key_list, conditions
    FROM (SELECT name, position, format('r.%I OPERATOR(%s.>) %L::%s', name, operators, after ->> name, type) AS greater,
                 string_agg(format('r.%I OPERATOR(%s.=) %L::%s', name, operators, after ->> name, type), ' AND ')
                     OVER (ORDER BY position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS equal
          FROM pgfeed.key_columns WHERE relation = t.relation) ranges;

    FOREACH condition IN ARRAY CASE WHEN after IS NULL THEN '{true}' ELSE conditions END LOOP
        RETURN QUERY EXECUTE format('SELECT %s, %s FROM %s r WHERE %s ORDER BY %s LIMIT %s',
            pgfeed.key_sql(t.relation, 'r.*'), pgfeed.data_sql(t.relation, t.columns, 'r.*'), source, condition, key_list, most);
        GET DIAGNOSTICS found_rows = ROW_COUNT;
        most := most - found_rows;
    END LOOP;
END
$$;
-- +goose StatementEnd

-- NOTIFY would make PREPARE TRANSACTION fail, so where that is enabled there is none.
-- +goose StatementBegin
CREATE FUNCTION pgfeed.table_notify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF pg_catalog.current_setting('max_prepared_transactions') = '0' THEN
        PERFORM pg_catalog.pg_notify('pgfeed_table', '');
    END IF;
    RETURN NULL;
END
$$;
-- +goose StatementEnd

REVOKE ALL ON FUNCTION pgfeed.key_sql, pgfeed.data_sql, pgfeed.standing_sql, pgfeed.capture, pgfeed.snapshot FROM PUBLIC;

-- +goose Down

SET LOCAL lock_timeout = '100ms';
DROP FUNCTION pgfeed.table_notify, pgfeed.snapshot, pgfeed.capture, pgfeed.standing_sql, pgfeed.data_sql, pgfeed.key_sql CASCADE;
