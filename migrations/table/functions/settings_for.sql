-- Returns the settings by which values of these types are spelled. Each costs a writer time on every row, so no other is made.
CREATE OR REPLACE FUNCTION pgfeed.settings_for(types oid[], key_types oid[]) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    used regtype[] := ARRAY(SELECT pgfeed.nested_types(types));
    -- Nothing is known of an extension's type.
    has_unknown boolean := EXISTS (SELECT FROM pg_type WHERE oid = ANY (used::oid[]) AND typtype = 'b' AND typcategory <> 'A' AND oid >= 16384);
    -- JSON has its own form of a date, which a key and a range do not use.
    as_text regtype[] := CASE WHEN EXISTS (SELECT FROM pg_range WHERE rngtypid = ANY (used::oid[]) OR rngmultitypid = ANY (used::oid[]))
                              THEN used ELSE ARRAY(SELECT pgfeed.nested_types(key_types))::regtype[] END;
BEGIN
    RETURN ARRAY(SELECT name FROM (VALUES
        ('TimeZone', used && '{timestamptz}'), ('DateStyle', as_text && '{date,timestamp,timestamptz}'), ('IntervalStyle', used && '{interval}'),
        ('bytea_output', used && '{bytea}'), ('extra_float_digits', used && '{float4,float8,path,polygon,circle}'), ('lc_monetary', used && '{money}')
    ) settings (name, matters) WHERE matters OR has_unknown);
END
$$;
