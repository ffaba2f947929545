package manual_test

import (
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

type claims = map[string]any

func TestRecipesFitTheirProvidersTokens(t *testing.T) {
	t.Parallel()
	// A member's claims, and what an admin's and a stranger's have in their place.
	tokens := map[string][3]claims{
		"supabase": {
			{"iss": "https://PROJECT.supabase.co/auth/v1", "aud": "authenticated", "role": "authenticated", "is_anonymous": false, "app_metadata": claims{"provider": "email"}, "user_metadata": claims{"role": "admin"}},
			{"app_metadata": claims{"role": "admin"}},
			{"is_anonymous": true},
		},
		"auth0": {
			{"iss": "https://TENANT.auth0.com/", "aud": []string{"https://api.example.com", "https://TENANT.auth0.com/userinfo"}, "permissions": []string{}, "https://example.com/org": "acme"},
			{"permissions": []string{"read:all"}},
			{"https://example.com/org": nil},
		},
		"clerk": {
			{"iss": "https://APP.clerk.accounts.dev", "azp": "https://app.example.com", "v": 2, "o": claims{"id": "acme", "rol": "member"}},
			{"o": claims{"id": "acme", "rol": "admin"}},
			{"azp": "https://other.example.com"},
		},
		"keycloak": {
			{"iss": "https://HOST/realms/REALM", "aud": []string{"pgfeed", "account"}, "realm_access": claims{"roles": []string{"offline_access"}}, "groups": []string{"acme"}},
			{"realm_access": claims{"roles": []string{"offline_access", "admin"}}},
			{"groups": []string{}},
		},
	}
	db := pgtest.New(t)
	db.Do("CREATE TABLE docs (id int PRIMARY KEY, org text, owner text); INSERT INTO docs VALUES (1, 'acme', 'provider|u1'), (2, 'acme', 'provider|u2')")
	file := []string{"database-url: " + db.URL + "\nfeeds:"}
	for _, recipe := range regexp.MustCompile("(?s)<!-- recipe: (\\w+) -->\n```yaml\njwks-url: [^\n]*\n(.*?)```").FindAllStringSubmatch(harness.ManualPages(t)["access.md"], -1) {
		file = append(file, "  - name: "+recipe[1]+strings.ReplaceAll("\nsource: table\ntables: [docs]\njwt-secret: "+harness.SigningSecret+"\n"+recipe[2], "\n", "\n    "))
	}
	config := harness.NewConfig(t, "%s", strings.Join(file, "\n"))
	config.Apply()
	s := config.Serve()
	for provider, shapes := range tokens {
		s.AwaitFeed(provider, 200)
		for i, want := range []int{1, 2, 0} {
			all := claims{"sub": "provider|u1"}
			maps.Copy(all, shapes[0])
			maps.Copy(all, shapes[i])
			status, page := s.Get("/" + provider + "/events?from=snapshot&access_token=" + harness.SignClaims(t, all))
			if status == 401 || strings.Count(page, `"op":"snapshot"`) != want {
				t.Errorf("%s: %v gets %d %s, want %d rows", provider, all, status, page, want)
			}
		}
	}
}
