# Keep the feeds that you have. Each @FILE lies beside this one.
trusted-proxy: 127.0.0.1
queue-token: "@queue.token"

feeds:
  - {name: wax, source: memento, database-url: "@wax.url"}

  - {name: iota, source: iota, database-url: "@iota.url"}

  - name: shop
    source: table
    database-url: "@shop.url"
    jwt-secret: "@shop.jwt-secret"
    tables: [orders]
    queues:
      - name: hooks
        # A 500 or a timeout uses up an attempt. These settings outlast about an hour of them.
        request: tables=orders&group_by=key&backoff=1s..5m&max_attempts=20
        forward: {to: "@hooks.url", secret: "@hooks.secret"}
