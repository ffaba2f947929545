-- Returns a type's "base", under any domains, and its json_form. It has a "cast" if to_json runs one for it or a part of it, and that is "geometry" for PostGIS's.
CREATE OR REPLACE FUNCTION pgfeed.describe_type(type_id oid) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    base oid := pgfeed.base_type(type_id);
BEGIN
    RETURN (SELECT jsonb_build_object(
        'base', format('%s.%I', typnamespace::regnamespace, typname), 'is_enum', nullif(typtype = 'e', false),
        'type_id', type_id::bigint, 'form', pgfeed.json_form(type_id),
        -- Postgres's own types have lower ids.
        'cast', CASE WHEN type_id >= 16384 THEN (
            SELECT min(CASE y.typname WHEN 'geometry' THEN 'geometry' ELSE 'other' END) FROM pgfeed.nested_types(ARRAY[type_id]) part
            JOIN pg_type y ON y.oid = part JOIN pg_cast ON castsource = part AND casttarget = 'json'::regtype) END)
    FROM pg_type WHERE oid = base);
END
$$;
