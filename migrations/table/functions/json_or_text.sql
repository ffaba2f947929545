-- Is to_json for a type with a cast of its own, but gives the value's text where that cast fails or would lose something.
-- GeoJSON has no curves and no measures. In a geometry's text, the ninth digit says whether it has measures.
CREATE OR REPLACE FUNCTION pgfeed.json_or_text(value anyelement, kind text) RETURNS json LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF kind = 'geometry' AND concat(value) COLLATE "C" ~ '\m01[0-9A-F]{6}[46CE]0[0-9A-F]{8}' THEN
        RETURN to_json(concat(value));
    END IF;
    RETURN to_json(value);
EXCEPTION WHEN transaction_rollback THEN
    RAISE;
WHEN OTHERS THEN
    RETURN to_json(concat(value));
END
$$;
