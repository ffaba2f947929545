package commands_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/reader"
)

func TestCapsGoByTheSubject(t *testing.T) {
	t.Parallel()
	c := harness.NewChain(t)
	c.Pay(1)
	s := c.Serve(append(harness.WithSigning, "--max-subscribers-per-address", "1")...)
	tokenOf := func(subject string) string {
		return "access_token=" + harness.MintToken(t, "accounts=alice", "--subject", subject)
	}
	harness.Follow(s, harness.DialWebSocket, tokenOf("ann")+"&from=now").AwaitSubscribed()
	harness.Follow(s, harness.DialSocketIO, tokenOf("bob")).AwaitSubscribed()
	harness.Follow(s, harness.DialGraphQL("graphql-ws", "start"), tokenOf("127.0.0.1")).AwaitSubscribed()
	for subject, want := range map[string]int{"ann": 429, "bob": 429, "127.0.0.1": 429, "carol": 200} {
		if status, body := s.Get("/wax/events?" + tokenOf(subject)); status != want {
			t.Errorf("%s got %d %s", subject, status, body)
		}
	}
}

func TestTokenCommandRefusesWhatIsNoGrant(t *testing.T) {
	t.Parallel()
	harness.MustFail(t, "from is not a filter", "token", "--jwt-secret", harness.SigningSecret, "ws://host/wax/stream?tables=orders&from=oldest")
	harness.MustFail(t, "where.tenant: the list is empty", "token", "--jwt-secret", harness.SigningSecret, "tables=orders&where.tenant=")
	harness.MustFail(t, "write allow=old,context", "token", "--jwt-secret", harness.SigningSecret, "tables=orders&include=old")
	harness.MustFail(t, "--jwt-secret", "token", "tables=orders")
	harness.MustFail(t, "needs at least 32", "token", "--jwt-secret", "short", "tables=orders")
}

func TestServerRefusesWhatIsNoSecret(t *testing.T) {
	t.Parallel()
	j, file := harness.NewJobs(t), filepath.Join(t.TempDir(), "secret")
	const comment = "# The key with which the shop's backend signs its tokens"
	for _, test := range []struct{ flag, text, mentions string }{
		{"--jwt-secret", "-----BEGIN PUBLIC KEY-----\nhush\n-----END PUBLIC KEY-----\n", "PEM"},
		{"--jwt-secret", strings.Repeat("hush", 16) + "\nhushhushhushhushhushhu==\n", "line 2 looks like the rest"},
		{"--jwt-secret", "hush", "it has 4 bytes"},
		{"--token", comment, "only comments"},
	} {
		must(t, os.WriteFile(file, []byte(test.text), 0o600))
		output := harness.MustFail(t, test.mentions, "serve", "--source", "table", "--database-url", j.DB.URL, "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", test.flag, "@"+file)
		if strings.Contains(output, "hush") {
			t.Errorf("a secret is shown: %s", output)
		}
	}

	must(t, os.WriteFile(file, []byte(comment+"\r\n\""+harness.SigningSecret+"\" \r\n"), 0o600))
	s := harness.Serve(t, "table", j.DB.URL, "--jwt-secret", "@"+file, "--token", "Zq7H1,x", "--queue-token", "'Wd4K9,y' ")
	forged, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"exp": time.Now().Add(time.Hour).Unix(), "pgfeed": []object{{}}}).SignedString([]byte(comment))
	must(t, err)
	for path, want := range map[string]int{
		"status?access_token=" + harness.MintToken(t, "tables=jobs"): 200, "status?access_token=" + forged: 401,
		"status?access_token=Zq7H1,x": 200, "status?access_token=x": 401, "_queue?access_token=Wd4K9,y": 200, "_queue?access_token=y": 401,
	} {
		if status, body := s.Get("/wax/" + path); status != want {
			t.Errorf("%.40s got %d %s, want %d", path, status, body, want)
		}
	}
}

func TestTailEndsAtATokenThatHasExpired(t *testing.T) {
	t.Parallel()
	s := harness.NewChain(t).Serve(harness.WithSigning...)
	token := harness.SignToken(t, time.Now().Add(-time.Second), object{"accounts": []string{"alice"}})
	harness.MustFail(t, string(reader.CodeTokenExpired), "tail", s.Base(), "--token", token)
}
