# The variables are the keys of the Secret pgfeed, and for the Job those of pgfeed-owner.
log-format: json
feeds:
  - name: shop
    source: table
    database-url: ${SHOP_URL}
    token: ${SHOP_TOKEN}
    tables: [orders]
