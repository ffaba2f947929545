package reader

// Request is a subscription under the protocol's names, shaped like a query
// string: {"accounts": {"alice,bob"}, "start_block": {"1004"}}.
type Request map[string][]string
