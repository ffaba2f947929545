# Adds a queue on the sample table, and a forwarder that posts its items to a webhook. Use it on top of
# compose.yaml, with PGFEED_QUEUE_TOKEN, WEBHOOK_URL and WEBHOOK_SECRET in .env. See docs/deploy.md.
x-worker: &worker
  build: ../..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The image's check asks a server, and these containers run none.
  healthcheck:
    disable: true

services:
  pgfeed:
    environment:
      PGFEED_QUEUE_TOKEN: ${PGFEED_QUEUE_TOKEN:?set it in .env}

  queue:
    <<: *worker
    # A 500 or a timeout uses up an attempt. These settings outlast about an hour of them.
    command: ["queue", "create", "--exist-ok", "http://pgfeed:8080/table/_queue/hooks?tables=notes&from=snapshot&group_by=key&backoff=1s..5m&max_attempts=20"]
    environment:
      PGFEED_QUEUE_TOKEN: ${PGFEED_QUEUE_TOKEN:?set it in .env}
    depends_on:
      pgfeed:
        condition: service_healthy

  forward:
    <<: *worker
    command: ["queue", "forward", "http://pgfeed:8080/table/_queue/hooks", "${WEBHOOK_URL:?set it in .env}"]
    restart: unless-stopped
    # It allows the items in flight 5 s, and then has to give the rest back.
    stop_grace_period: 15s
    environment:
      PGFEED_QUEUE_TOKEN: ${PGFEED_QUEUE_TOKEN:?set it in .env}
      PGFEED_SECRET: ${WEBHOOK_SECRET:?set it in .env}
    depends_on:
      queue:
        condition: service_completed_successfully

  prometheus:
    volumes:
      - ./forwarders.yml:/etc/prometheus/forwarders.yml:ro
