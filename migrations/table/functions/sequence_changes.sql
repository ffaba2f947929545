-- Takes a step of at most "most" rows, and then audits some tables, or all for NULL. Both are here so that one grant covers them.
-- It returns true if it should be called again at once, or if the audit has left something for a step.
CREATE OR REPLACE FUNCTION pgfeed.sequence_changes(most integer DEFAULT 0, audit text[] DEFAULT '{}') RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    IF pg_is_in_recovery() THEN
        IF (SELECT greatest(head_at, noticed_at) < now() - interval '5 s' FROM pgfeed.log_state) THEN
            IF EXISTS (SELECT FROM pgfeed.inbox WHERE coalesce(written_at < now() - interval '5 s', true)) THEN
                RAISE 'commits wait on this standby; a pgfeed server must run on the primary';
            END IF;
        END IF;
        RETURN false;
    END IF;
    IF most > 0 THEN
        IF pgfeed.take_step(most) THEN
            RETURN true;
        END IF;
    END IF;
    RETURN CASE WHEN audit = '{}' THEN false ELSE pgfeed.audit_tables(audit) END;
END
$$;

REVOKE ALL ON FUNCTION pgfeed.sequence_changes FROM PUBLIC;
