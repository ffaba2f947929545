# List the --metrics-listen of each "pgfeed queue forward" here, in place of the empty list. Its metrics
# do not say whose items it sends, so give the server's --name and the queue as labels:
#
# - targets: ["127.0.0.1:8082"]
#   labels: {name: shop, queue: hooks}
[]
