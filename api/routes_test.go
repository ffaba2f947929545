package api_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
)

func TestGraphQLRoutes(t *testing.T) {
	t.Parallel()
	const everywhere = "/wax/graphql"
	iotas := []string{"/subscriptions", "/graphql/subscriptions", "/2025.1/subscriptions", "/graphql/stable/subscriptions"}
	for _, path := range iotas {
		iotas = append(iotas, "/wax"+path)
	}
	for source, s := range map[string]*harness.Server{"memento": harness.NewChain(t).ServeInProcess(harness.Options{}), "iota": harness.NewStakingChain(t).ServeInProcess(harness.Options{})} {
		for _, path := range append(iotas, everywhere, "/graphql/stable/other") {
			want := http.StatusNotFound
			if path == everywhere || source == "iota" && slices.Contains(iotas, path) {
				want = http.StatusOK
			}
			if status, body := s.Get(path + "?query={source}"); status != want || want == http.StatusOK && !strings.Contains(body, source) {
				t.Errorf("%s at %s: got %d %s", source, path, status, body)
			}
		}
	}
}
