-- What each server says of itself with its heartbeat.
ALTER TABLE pgfeed.instances
    ADD feed   text,
    ADD source text,
    -- How far its source is final, or NULL while it cannot fill queues from it.
    ADD final  bigint,
    -- The queues that it finds stalled, as [{"reason": "...", "queues": [1, 2]}].
    ADD stalls json;
