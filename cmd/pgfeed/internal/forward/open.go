package forward

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination/kafka"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination/nats"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/destination/webhook"
)

// kinds is where a destination is registered, under the scheme of its URLs.
var kinds = map[string]destination.Kind{"http": webhook.Kind, "https": webhook.Kind, "kafka": kafka.Kind, "nats": nats.Kind}

// Open checks a destination's URL and settings. It does not connect.
func Open(typed string, settings destination.Settings) (destination.Destination, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(typed), "://")
	scheme = strings.ToLower(scheme)
	kind, isKnown := kinds[scheme]
	if strings.Contains(typed, "/_queue/") {
		return nil, errors.New("the destination looks like a queue; the queue's URL comes first")
	} else if !isKnown {
		return nil, errors.New("the destination must look like https://host/path, kafka://host:9092/topic or nats://host:4222/subject")
	}
	given := settings.Particular()
	for _, other := range kinds {
		for _, flag := range other.Flags {
			if given[flag] && !slices.Contains(kind.Flags, flag) {
				return nil, fmt.Errorf("--%s is for %s only", flag, other.Name)
			}
		}
	}
	return kind.Open(scheme, rest, settings)
}
