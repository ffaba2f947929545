DROP TABLE IF EXISTS pgfeed.queue_filters, pgfeed.queue_removals, pgfeed.queue_parked, pgfeed.queue_items, pgfeed.queue_watchers, pgfeed.queues, pgfeed.instances;
-- Format 2 has this.
DROP FUNCTION IF EXISTS pgfeed.refuse_format_1;
