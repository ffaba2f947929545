# forward.yaml mounts this in place of pgfeed.yaml.
feeds:
  - source: table
    tables: [notes]
    queues:
      - name: hooks
        # A 500 or a timeout uses up an attempt. These settings outlast about an hour of them.
        request: tables=notes&from=snapshot&group_by=key&backoff=1s..5m&max_attempts=20
        forward:
          to: ${WEBHOOK_URL}
          secret: ${WEBHOOK_SECRET}
