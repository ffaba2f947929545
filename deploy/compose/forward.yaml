# Has the server post the sample table's rows to a webhook. Use it on top of compose.yaml,
# with PGFEED_QUEUE_TOKEN, WEBHOOK_URL and WEBHOOK_SECRET in .env. See docs/deploy.md.
services:
  apply:
    volumes: ["./pgfeed-forward.yaml:/etc/pgfeed/pgfeed.yaml:ro"]

  pgfeed:
    volumes: ["./pgfeed-forward.yaml:/etc/pgfeed/pgfeed.yaml:ro"]
    environment:
      PGFEED_QUEUE_TOKEN: ${PGFEED_QUEUE_TOKEN:?set it in .env}
      WEBHOOK_URL: ${WEBHOOK_URL:?set it in .env}
      WEBHOOK_SECRET: ${WEBHOOK_SECRET:?set it in .env}
