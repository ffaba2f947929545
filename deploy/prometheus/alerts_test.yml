# Run with "promtool test rules". Each case also has a series that must stay quiet.
rule_files:
  - alerts.yml

tests:
  - name: a server stays down
    interval: 1m
    input_series:
      - {series: 'up{job="pgfeed", instance="a:8081"}', values: 1x4 0x30}
      - {series: 'up{job="pgfeed", instance="b:8081"}', values: 1x30}
    alert_rule_test:
      - {alertname: PgfeedDown, eval_time: 6m, exp_alerts: []}
      - alertname: PgfeedDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: pgfeed, instance: "a:8081"}
            exp_annotations:
              summary: "a:8081 does not answer. Read its log."

  - name: a database stays away
    interval: 1m
    input_series:
      - {series: 'pgfeed_database_up{job="pgfeed", instance="a:8081", name="wax"}', values: 1x4 0x30}
      - {series: 'pgfeed_database_up{job="pgfeed", instance="b:8081", name="wax"}', values: 1x30}
    alert_rule_test:
      - {alertname: PgfeedDatabaseDown, eval_time: 5m, exp_alerts: []}
      - alertname: PgfeedDatabaseDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: pgfeed, instance: "a:8081", name: wax}
            exp_annotations:
              summary: "wax cannot read its database. Its log has the cause."

  - name: delivery stalls, beside a database that is down
    interval: 1m
    input_series:
      - {series: 'pgfeed_stalled{job="pgfeed", instance="a:8081", name="wax"}', values: 0x4 1x30}
      - {series: 'pgfeed_database_up{job="pgfeed", instance="a:8081", name="wax"}', values: 1x30}
      - {series: 'pgfeed_stalled{job="pgfeed", instance="b:8081", name="wax"}', values: 1x30}
      - {series: 'pgfeed_database_up{job="pgfeed", instance="b:8081", name="wax"}', values: 0x30}
    alert_rule_test:
      - {alertname: PgfeedStalled, eval_time: 5m, exp_alerts: []}
      - alertname: PgfeedStalled
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: pgfeed, instance: "a:8081", name: wax}
            exp_annotations:
              summary: "wax delivers nothing new, although its database answers. Its status has the reason."

  - name: a chain stalls, beside an idle table
    interval: 1m
    input_series:
      - {series: 'pgfeed_lag_seconds{job="pgfeed", instance="a:8081", name="wax"}', values: 0+60x30}
      - {series: 'pgfeed_lag_seconds{job="pgfeed", instance="b:8081", name="shop"}', values: 0+60x30}
      - {series: 'pgfeed_log_changes{job="pgfeed", instance="b:8081", name="shop"}', values: 5x30}
    alert_rule_test:
      - {alertname: PgfeedChainStalled, eval_time: 5m, exp_alerts: []}
      - alertname: PgfeedChainStalled
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: pgfeed, instance: "a:8081", name: wax}
            exp_annotations:
              summary: "The head of wax is over two minutes old. Check the chain's writer."

  - name: a chain whose lag is not known stands still
    interval: 1m
    input_series:
      - {series: 'pgfeed_head{job="pgfeed", instance="a:8081", name="base"}', values: 1000+30x4 1120x30}
    alert_rule_test:
      - {alertname: PgfeedChainStalled, eval_time: 7m, exp_alerts: []}
      - alertname: PgfeedChainStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: pgfeed, instance: "a:8081", name: base}
            exp_annotations:
              summary: "The head of base is over two minutes old. Check the chain's writer."

  - name: finality stalls under a moving head
    interval: 1m
    input_series:
      - {series: 'pgfeed_head{job="pgfeed", instance="a:8081", name="wax"}', values: 1000+120x30}
      - {series: 'pgfeed_final{job="pgfeed", instance="a:8081", name="wax"}', values: 700+120x4 1180x30}
      - {series: 'pgfeed_head{job="pgfeed", instance="b:8081", name="wax"}', values: 1000x30}
      - {series: 'pgfeed_final{job="pgfeed", instance="b:8081", name="wax"}', values: 700x30}
    alert_rule_test:
      - {alertname: PgfeedFinalityStalled, eval_time: 15m, exp_alerts: []}
      - alertname: PgfeedFinalityStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: pgfeed, instance: "a:8081", name: wax}
            exp_annotations:
              summary: "wax has new blocks but no new final ones, so queues and irreversible streams wait."

  - name: reads keep failing, beside a single failure
    interval: 1m
    input_series:
      - {series: 'pgfeed_query_errors_total{job="pgfeed", instance="a:8081", name="wax", kind="catch_up"}', values: 0+1x30}
      - {series: 'pgfeed_query_errors_total{job="pgfeed", instance="b:8081", name="wax", kind="tail"}', values: 0 1x30}
    alert_rule_test:
      - {alertname: PgfeedReadsFailing, eval_time: 4m, exp_alerts: []}
      - alertname: PgfeedReadsFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: pgfeed, instance: "a:8081", name: wax}
            exp_annotations:
              summary: "Reads of wax keep failing or timing out. Its log has the cause."

  - name: a server falls back, beside one that always polled
    interval: 1m
    input_series:
      - {series: 'pgfeed_wake_mode{job="pgfeed", instance="a:8081", name="wax", mode="poll"}', values: 0x4 1x30}
      - {series: 'pgfeed_wake_mode{job="pgfeed", instance="b:8081", name="wax", mode="poll"}', values: 1x30}
    alert_rule_test:
      - {alertname: PgfeedFellBackToPolling, eval_time: 10m, exp_alerts: []}
      - alertname: PgfeedFellBackToPolling
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: pgfeed, instance: "a:8081", name: wax, mode: poll}
            exp_annotations:
              summary: "wax no longer hears commits, and polls. Its log says why."

  - name: most deliveries are slow, beside a few
    interval: 1m
    input_series:
      - {series: 'pgfeed_wake_to_write_seconds_bucket{job="pgfeed", instance="a:8081", name="wax", le="1.024"}', values: 0+10x30}
      - {series: 'pgfeed_wake_to_write_seconds_bucket{job="pgfeed", instance="a:8081", name="wax", le="4.096"}', values: 0+100x30}
      - {series: 'pgfeed_wake_to_write_seconds_bucket{job="pgfeed", instance="a:8081", name="wax", le="+Inf"}', values: 0+100x30}
      - {series: 'pgfeed_wake_to_write_seconds_bucket{job="pgfeed", instance="b:8081", name="wax", le="1.024"}', values: 0+90x30}
      - {series: 'pgfeed_wake_to_write_seconds_bucket{job="pgfeed", instance="b:8081", name="wax", le="4.096"}', values: 0+100x30}
      - {series: 'pgfeed_wake_to_write_seconds_bucket{job="pgfeed", instance="b:8081", name="wax", le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: PgfeedSlowDelivery, eval_time: 5m, exp_alerts: []}
      - alertname: PgfeedSlowDelivery
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: pgfeed, instance: "a:8081", name: wax}
            exp_annotations:
              summary: "wax takes over a second to pass on a commit. Check its CPU and its database."

  - name: places run short
    interval: 1m
    input_series:
      - {series: 'pgfeed_places_taken{job="pgfeed", instance="a:8081", name="wax"}', values: 9500x30}
      - {series: 'pgfeed_places_limit{job="pgfeed", instance="a:8081", name="wax"}', values: 10000x30}
      - {series: 'pgfeed_places_taken{job="pgfeed", instance="b:8081", name="wax"}', values: 9000x30}
      - {series: 'pgfeed_places_limit{job="pgfeed", instance="b:8081", name="wax"}', values: 10000x30}
    alert_rule_test:
      - {alertname: PgfeedNearlyFull, eval_time: 4m, exp_alerts: []}
      - alertname: PgfeedNearlyFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: pgfeed, instance: "a:8081", name: wax}
            exp_annotations:
              summary: "wax has over 90% of its places taken. Raise --max-subscribers, or add a server."

  - name: files run short
    interval: 1m
    input_series:
      - {series: 'process_open_fds{job="pgfeed", instance="a:8081"}', values: 900x30}
      - {series: 'process_max_fds{job="pgfeed", instance="a:8081"}', values: 1024x30}
      - {series: 'process_open_fds{job="pgfeed", instance="b:8081"}', values: 900x30}
      - {series: 'process_max_fds{job="pgfeed", instance="b:8081"}', values: 65536x30}
    alert_rule_test:
      - {alertname: PgfeedFilesNearlyOut, eval_time: 4m, exp_alerts: []}
      - alertname: PgfeedFilesNearlyOut
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: pgfeed, instance: "a:8081"}
            exp_annotations:
              summary: "a:8081 has used over 80% of its file limit. Raise the limit."

  - name: a queue fails, and two servers report it
    interval: 1m
    input_series:
      - {series: 'pgfeed_queue_failed{job="pgfeed", instance="a:8081", name="wax", queue="work"}', values: 0x4 1x30}
      - {series: 'pgfeed_queue_failed{job="pgfeed", instance="b:8081", name="wax", queue="work"}', values: 0x4 1x30}
      - {series: 'pgfeed_queue_failed{job="pgfeed", instance="a:8081", name="wax", queue="fine"}', values: 0x30}
    alert_rule_test:
      - {alertname: PgfeedQueueFailed, eval_time: 5m, exp_alerts: []}
      - alertname: PgfeedQueueFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, name: wax, queue: work}
            exp_annotations:
              summary: "Queue work of wax gets no more items. Its status has the error."

  - name: a queue stalls
    interval: 1m
    input_series:
      - {series: 'pgfeed_queue_stalled{job="pgfeed", instance="a:8081", name="wax", queue="work"}', values: 0x4 1x30}
      - {series: 'pgfeed_queue_stalled{job="pgfeed", instance="a:8081", name="wax", queue="fine"}', values: 0x30}
    alert_rule_test:
      - {alertname: PgfeedQueueStalled, eval_time: 5m, exp_alerts: []}
      - alertname: PgfeedQueueStalled
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, name: wax, queue: work}
            exp_annotations:
              summary: "Queue work of wax gets or gives no items for now. Its status has the reason."

  - name: the queues cannot be read
    interval: 1m
    input_series:
      - {series: 'pgfeed_queues_up{job="pgfeed", instance="a:8081", name="wax"}', values: 1x4 0x30}
      - {series: 'pgfeed_queues_up{job="pgfeed", instance="b:8081", name="wax"}', values: 1x30}
    alert_rule_test:
      - {alertname: PgfeedQueuesUnreadable, eval_time: 5m, exp_alerts: []}
      - alertname: PgfeedQueuesUnreadable
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: pgfeed, instance: "a:8081", name: wax}
            exp_annotations:
              summary: "wax cannot read its queues' tables. Its log has the cause."

  - name: a queue stays full
    interval: 1m
    input_series:
      - {series: 'pgfeed_queue_full{job="pgfeed", instance="a:8081", name="wax", queue="work"}', values: 1x30}
      - {series: 'pgfeed_queue_full{job="pgfeed", instance="b:8081", name="wax", queue="work"}', values: 1x30}
      - {series: 'pgfeed_queue_full{job="pgfeed", instance="a:8081", name="wax", queue="fine"}', values: 0x30}
    alert_rule_test:
      - {alertname: PgfeedQueueFull, eval_time: 4m, exp_alerts: []}
      - alertname: PgfeedQueueFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, name: wax, queue: work}
            exp_annotations:
              summary: "Queue work of wax is full. Drain it before the source prunes what it has yet to take."

  - name: a queue is not worked on
    interval: 1m
    input_series:
      - {series: 'pgfeed_queue_oldest_item_seconds{job="pgfeed", instance="a:8081", name="wax", queue="work"}', values: 0+60x30}
      - {series: 'pgfeed_queue_oldest_item_seconds{job="pgfeed", instance="b:8081", name="wax", queue="work"}', values: 0+60x30}
      - {series: 'pgfeed_queue_oldest_item_seconds{job="pgfeed", instance="a:8081", name="wax", queue="fine"}', values: 20x30}
    alert_rule_test:
      - {alertname: PgfeedQueueBehind, eval_time: 18m, exp_alerts: []}
      - alertname: PgfeedQueueBehind
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, name: wax, queue: work}
            exp_annotations:
              summary: "Queue work of wax has an item over 15 minutes old. Check its workers."

  - name: items are parked
    interval: 1m
    input_series:
      - {series: 'pgfeed_queue_parked{job="pgfeed", instance="a:8081", name="wax", queue="work"}', values: 2x30}
      - {series: 'pgfeed_queue_parked{job="pgfeed", instance="b:8081", name="wax", queue="work"}', values: 2x30}
      - {series: 'pgfeed_queue_parked{job="pgfeed", instance="a:8081", name="wax", queue="fine"}', values: 0x30}
    alert_rule_test:
      - {alertname: PgfeedQueueHasParkedItems, eval_time: 4m, exp_alerts: []}
      - alertname: PgfeedQueueHasParkedItems
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, name: wax, queue: work}
            exp_annotations:
              summary: "Queue work of wax has items that failed their last attempt."

  - name: changes wait to enter the log
    interval: 1m
    input_series:
      - {series: 'pgfeed_backlog_age_seconds{job="pgfeed", instance="a:8081", name="shop"}', values: 0+60x12}
      - {series: 'pgfeed_backlog_age_seconds{job="pgfeed", instance="a:8081", name="fine"}', values: 1x12}
    alert_rule_test:
      - {alertname: PgfeedBacklog, eval_time: 5m, exp_alerts: []}
      - alertname: PgfeedBacklog
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, name: shop}
            exp_annotations:
              summary: "Changes of shop have committed, and have waited for over two minutes to enter the log."

  - name: the slot holds WAL
    interval: 1m
    input_series:
      - {series: 'pgfeed_slot_held_bytes{job="pgfeed", instance="a:8081", name="shop"}', values: 0+200000000x12}
      - {series: 'pgfeed_slot_limit_bytes{job="pgfeed", instance="a:8081", name="shop"}', values: 1000000000x12}
      - {series: 'pgfeed_slot_held_bytes{job="pgfeed", instance="a:8081", name="roomy"}', values: 0+200000000x12}
      - {series: 'pgfeed_slot_limit_bytes{job="pgfeed", instance="a:8081", name="roomy"}', values: Inf Inf Inf Inf Inf Inf Inf}
    alert_rule_test:
      - {alertname: PgfeedSlotHoldsWAL, eval_time: 4m, exp_alerts: []}
      - alertname: PgfeedSlotHoldsWAL
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, name: shop}
            exp_annotations:
              summary: "The replication slot of shop holds over half of the WAL that it may, or over 10 GiB."

  - name: a table is not logged
    interval: 1m
    input_series:
      - {series: 'pgfeed_table_logged{job="pgfeed", instance="a:8081", name="shop", table="public.docs"}', values: 1 1 0x10}
      - {series: 'pgfeed_table_logged{job="pgfeed", instance="a:8081", name="shop", table="public.fine"}', values: 1x12}
    alert_rule_test:
      - {alertname: PgfeedTableNotLogged, eval_time: 2m, exp_alerts: []}
      - alertname: PgfeedTableNotLogged
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, name: shop, table: public.docs}
            exp_annotations:
              summary: "Changes to public.docs are not being logged. pgfeed track --list has the cause."

  - name: a table has a loss, beside one whose loss is old
    interval: 1m
    input_series:
      - {series: 'pgfeed_table_last_loss_timestamp_seconds{job="pgfeed", instance="a:8081", name="shop", table="public.docs"}', values: 0x4 300x30}
      - {series: 'pgfeed_table_last_loss_timestamp_seconds{job="pgfeed", instance="a:8081", name="shop", table="public.fine"}', values: 1x35}
    alert_rule_test:
      - {alertname: PgfeedTableHadLoss, eval_time: 4m, exp_alerts: []}
      - alertname: PgfeedTableHadLoss
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, name: shop, table: public.docs}
            exp_annotations:
              summary: "Rows of public.docs may have come or gone unlogged, so its copies need a new snapshot. pgfeed track --list has the cause."
      - {alertname: PgfeedTableHadLoss, eval_time: 25m, exp_alerts: []}

  - name: a forwarder stays down, beside a server that is down
    interval: 1m
    input_series:
      - {series: 'up{job="pgfeed-forward", instance="a:8082", name="shop", queue="hooks"}', values: 1x4 0x30}
      - {series: 'up{job="pgfeed", instance="b:8081"}', values: 0x30}
    alert_rule_test:
      - {alertname: PgfeedForwarderDown, eval_time: 6m, exp_alerts: []}
      - alertname: PgfeedForwarderDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: pgfeed-forward, instance: "a:8082", name: shop, queue: hooks}
            exp_annotations:
              summary: "The forwarder a:8082 does not answer. Read its log."

  - name: a destination stays down and one rejects everything, beside one that restarts, one that rejects some and one that rejects once
    interval: 1m
    input_series:
      - {series: 'pgfeed_forward_destination_up{job="pgfeed-forward", instance="a:8082", name="shop", queue="hooks"}', values: 1x4 0x30}
      - {series: 'pgfeed_forward_destination_up{job="pgfeed-forward", instance="b:8082"}', values: 1x4 0x2 1x30}
      - {series: 'pgfeed_forward_failed_total{job="pgfeed-forward", instance="c:8082", counted="true"}', values: 0x4 1+1x30}
      - {series: 'pgfeed_forward_delivered_total{job="pgfeed-forward", instance="c:8082"}', values: 7x35}
      - {series: 'pgfeed_forward_failed_total{job="pgfeed-forward", instance="d:8082", counted="true"}', values: 0x4 1+1x30}
      - {series: 'pgfeed_forward_delivered_total{job="pgfeed-forward", instance="d:8082"}', values: 0+1x35}
      - {series: 'pgfeed_forward_failed_total{job="pgfeed-forward", instance="e:8082", counted="true"}', values: 0x4 1x30}
      - {series: 'pgfeed_forward_delivered_total{job="pgfeed-forward", instance="e:8082"}', values: 7x35}
    alert_rule_test:
      - {alertname: PgfeedForwarderDestinationDown, eval_time: 9m, exp_alerts: []}
      - alertname: PgfeedForwarderDestinationDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: pgfeed-forward, instance: "c:8082"}
            exp_annotations:
              summary: "The destination of the forwarder c:8082 takes no items. The forwarder's log has the cause."
          - exp_labels: {severity: critical, job: pgfeed-forward, instance: "a:8082", name: shop, queue: hooks}
            exp_annotations:
              summary: "The destination of the forwarder of hooks at a:8082 takes no items. The forwarder's log has the cause."

  - name: a forwarder stays without its queue, beside one whose server restarts
    interval: 1m
    input_series:
      - {series: 'pgfeed_forward_queue_up{job="pgfeed-forward", instance="a:8082", name="shop", queue="hooks"}', values: 1x4 0x30}
      - {series: 'pgfeed_forward_queue_up{job="pgfeed-forward", instance="b:8082"}', values: 1x4 0x2 1x30}
    alert_rule_test:
      - {alertname: PgfeedForwarderQueueDown, eval_time: 9m, exp_alerts: []}
      - alertname: PgfeedForwarderQueueDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: pgfeed-forward, instance: "a:8082", name: shop, queue: hooks}
            exp_annotations:
              summary: "The forwarder of hooks at a:8082 finds its queue unreachable, stalled or ended. Its log has the cause."
