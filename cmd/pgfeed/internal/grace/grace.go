// Package grace gives work that is under way some time to finish after a stop.
package grace

import (
	"context"
	"time"
)

// After returns a context that ends a period after ctx does, or at once on release.
func After(ctx context.Context, period time.Duration) (_ context.Context, release func()) {
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unregister := context.AfterFunc(ctx, func() { time.AfterFunc(period, cancel) })
	return graced, func() {
		unregister()
		cancel()
	}
}
