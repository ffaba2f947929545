package reader

import "net/url"

// QueueStatus describes a queue, over all instances.
type QueueStatus struct {
	ID string `json:"id"`
	// Depth counts the items that wait or are leased. Parked ones are apart.
	Depth  int64 `json:"depth"`
	Leases int64 `json:"leases"`
	// Delayed counts those of them that wait out a back-off or a nack's delay.
	Delayed  int64 `json:"delayed"`
	Parked   int64 `json:"parked"`
	Watchers int64 `json:"watchers"`
	// OldestAge is that of the first item, in seconds. Like Leases and Delayed, it is -1 while the items cannot be read.
	OldestAge float64 `json:"oldest_age"`
	// Position is how far the source has been added, and Lag how much of it is final beyond that, or -1 if that is not known.
	Position int64 `json:"position"`
	Lag      int64 `json:"lag"`
	// Full says that the queue has stopped filling until it has room.
	Full bool `json:"full"`
	// Stalled says that the queue gets or gives no items for now, and Error why.
	// It goes on by itself once that has passed. An Error without Stalled says
	// that it has lost its position, and will get no more items.
	Stalled bool   `json:"stalled"`
	Error   *Error `json:"error,omitempty"`

	// Forwarder is nil unless the answering server forwards the queue itself.
	Forwarder *ForwarderStatus `json:"forwarder,omitempty"`

	// Anonymous says that the server has made up its id.
	Anonymous   bool   `json:"anonymous"`
	Exclusive   bool   `json:"exclusive"`
	IdleTTL     string `json:"idle_ttl"`
	AckTimeout  string `json:"ack_timeout"`
	MaxAttempts int64  `json:"max_attempts"`
	MaxDepth    int64  `json:"max_depth"`
	// MaxBatch is the most items that the answering server gives to one pull.
	MaxBatch int `json:"max_batch"`
	// Backoff and GroupBy are empty if the queue has none.
	Backoff string `json:"backoff"`
	GroupBy string `json:"group_by"`
	// Filter is the latest, in canonical form. In a list of queues it is nil if it is over 16 KiB.
	Filter *url.Values `json:"filter,omitempty"`
}

// ForwarderStatus describes the forwarder inside one server.
type ForwarderStatus struct {
	// Destination has only its scheme and hosts.
	Destination string `json:"destination"`
	// IsUp is false while that takes no item.
	IsUp bool `json:"up"`
	// Delivered counts items since the forwarder began.
	Delivered int64 `json:"delivered"`
	// LastFailure is the reason of the last send that failed, unless one has succeeded since.
	LastFailure string `json:"last_failure,omitempty"`
}
