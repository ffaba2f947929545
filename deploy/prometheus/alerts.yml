# docs/troubleshooting.md says what to do about each alert.
groups:
  - name: pgfeed
    rules:
      - alert: PgfeedDown
        expr: up{job="pgfeed"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Read its log."

      - alert: PgfeedDatabaseDown
        expr: pgfeed_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} cannot read its database. Its log has the cause."

      # A database that is down has its own alert.
      - alert: PgfeedStalled
        expr: pgfeed_stalled == 1 unless pgfeed_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} delivers nothing new, although its database answers. Its status has the reason."

      # Only the table source has a change log, and a table may rightly be idle. Where the lag is not known, a head that stands still counts.
      - alert: PgfeedChainStalled
        expr: (pgfeed_lag_seconds > 120 or (changes(pgfeed_head[2m]) == 0 unless pgfeed_lag_seconds)) unless pgfeed_log_changes
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The head of {{ $labels.name }} is over two minutes old. Check the chain's writer."

      - alert: PgfeedFinalityStalled
        expr: changes(pgfeed_final[10m]) == 0 and changes(pgfeed_head[10m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has new blocks but no new final ones, so queues and irreversible streams wait."

      - alert: PgfeedReadsFailing
        expr: sum without (kind) (rate(pgfeed_query_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Reads of {{ $labels.name }} keep failing or timing out. Its log has the cause."

      # A server that has always polled was meant to.
      - alert: PgfeedFellBackToPolling
        expr: pgfeed_wake_mode{mode="poll"} == 1 and min_over_time(pgfeed_wake_mode{mode="poll"}[1d]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} no longer hears commits, and polls. Its log says why."

      # The median, since a few slow clients own the tail.
      - alert: PgfeedSlowDelivery
        expr: histogram_quantile(0.5, rate(pgfeed_wake_to_write_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} takes over a second to pass on a commit. Check its CPU and its database."

      - alert: PgfeedNearlyFull
        expr: pgfeed_places_taken / pgfeed_places_limit > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has over 90% of its places taken. Raise --max-subscribers, or add a server."

      - alert: PgfeedFilesNearlyOut
        expr: process_open_fds{job="pgfeed"} / process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used over 80% of its file limit. Raise the limit."

  # Every server of a feed reports the same queues, so these take the max.
  - name: pgfeed-queues
    rules:
      - alert: PgfeedQueueFailed
        expr: max by (name, queue) (pgfeed_queue_failed) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Queue {{ $labels.queue }} of {{ $labels.name }} gets no more items. Its status has the error."

      - alert: PgfeedQueueStalled
        expr: max by (name, queue) (pgfeed_queue_stalled) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Queue {{ $labels.queue }} of {{ $labels.name }} gets or gives no items for now. Its status has the reason."

      - alert: PgfeedQueuesUnreadable
        expr: pgfeed_queues_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} cannot read its queues' tables. Its log has the cause."

      - alert: PgfeedQueueFull
        expr: max by (name, queue) (pgfeed_queue_full) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} of {{ $labels.name }} is full. Drain it before the source prunes what it has yet to take."

      - alert: PgfeedQueueBehind
        expr: max by (name, queue) (pgfeed_queue_oldest_item_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} of {{ $labels.name }} has an item over 15 minutes old. Check its workers."

      - alert: PgfeedQueueHasParkedItems
        expr: max by (name, queue) (pgfeed_queue_parked) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} of {{ $labels.name }} has items that failed their last attempt."

      - alert: PgfeedBacklog
        expr: max by (name) (pgfeed_backlog_age_seconds) > 120
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Changes of {{ $labels.name }} have committed, and have waited for over two minutes to enter the log."

      - alert: PgfeedSlotHoldsWAL
        expr: max by (name) (pgfeed_slot_held_bytes) > min by (name) (clamp_max(pgfeed_slot_limit_bytes / 2, 10 * 2^30))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The replication slot of {{ $labels.name }} holds over half of the WAL that it may, or over 10 GiB."

      - alert: PgfeedTableNotLogged
        expr: min by (name, table) (pgfeed_table_logged) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Changes to {{ $labels.table }} are not being logged. pgfeed track --list has the cause."

      - alert: PgfeedTableHadLoss
        expr: max by (name, table) (changes(pgfeed_table_last_loss_timestamp_seconds[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Rows of {{ $labels.table }} may have come or gone unlogged, so its copies need a new snapshot. pgfeed track --list has the cause."

  - name: pgfeed-forwarders
    rules:
      - alert: PgfeedForwarderDown
        expr: up{job="pgfeed-forward"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The forwarder {{ $labels.instance }} does not answer. Read its log."

      # Nothing is lost meanwhile, so a receiver's ordinary restart should wake nobody.
      # A receiver that rejects everything counts as up, so the second part finds that.
      - alert: PgfeedForwarderDestinationDown
        expr: >-
          pgfeed_forward_destination_up == 0
          or (sum without (counted) (rate(pgfeed_forward_failed_total{counted="true"}[5m])) > 0
          and rate(pgfeed_forward_delivered_total[5m]) == 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The destination of the forwarder {{ with $labels.queue }}of {{ . }} at {{ end }}{{ $labels.instance }} takes no items. The forwarder's log has the cause."

      - alert: PgfeedForwarderQueueDown
        expr: pgfeed_forward_queue_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The forwarder {{ with $labels.queue }}of {{ . }} at {{ end }}{{ $labels.instance }} finds its queue unreachable, stalled or ended. Its log has the cause."
