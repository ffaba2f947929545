-- The condition that an update leaves the key spelled as it was.
CREATE OR REPLACE FUNCTION pgfeed.spell_same_key(description jsonb) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT string_agg(format('concat(OLD.%1$I) COLLATE "C" = concat(NEW.%1$I)', name), ' AND ')
    FROM jsonb_to_recordset(nullif(description -> 'key', 'null')) key (name text)
$$;
