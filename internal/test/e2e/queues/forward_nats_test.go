package queues_test

import (
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/pgfeed/pgfeed/internal/test/brokers"
	"github.com/pgfeed/pgfeed/internal/test/harness"
)

// withOperator makes a server trust signed users only, and returns the credentials file of one.
func withOperator(t *testing.T, options *natsserver.Options) string {
	newKey := func(create func() (nkeys.KeyPair, error)) (nkeys.KeyPair, string) {
		pair, err := create()
		must(t, err)
		public, err := pair.PublicKey()
		must(t, err)
		return pair, public
	}
	operator, operatorID := newKey(nkeys.CreateOperator)
	account, accountID := newKey(nkeys.CreateAccount)
	_, systemID := newKey(nkeys.CreateAccount)
	user, userID := newKey(nkeys.CreateUser)

	options.TrustedKeys, options.SystemAccount, options.AccountResolver = []string{operatorID}, systemID, &natsserver.MemAccResolver{}
	withStreams := jwt.NewAccountClaims(accountID)
	withStreams.Limits.DiskStorage = jwt.NoLimit
	for _, claims := range []*jwt.AccountClaims{withStreams, jwt.NewAccountClaims(systemID)} {
		signed, err := claims.Encode(operator)
		must(t, err)
		must(t, options.AccountResolver.Store(claims.Subject, signed))
	}
	signed, err := jwt.NewUserClaims(userID).Encode(account)
	must(t, err)
	seed, err := user.Seed()
	must(t, err)
	credentials, err := jwt.FormatUserConfig(signed, seed)
	must(t, err)
	return fileWith(t, credentials)
}

func TestNATSTakesTLSAndCredentials(t *testing.T) {
	t.Parallel()
	_, s := harness.WithJobs(t, 3)
	config, tlsFlags := mutualTLS(t)
	signed := &natsserver.Options{}
	credentials := withOperator(t, signed)
	for name, c := range map[string]struct {
		options      *natsserver.Options
		own          nats.Option
		inURL, flags string
	}{
		"password":     {options: &natsserver.Options{Username: "me", Password: "hush"}, own: nats.UserInfo("me", "hush"), inURL: "me:hush@"},
		"token":        {options: &natsserver.Options{Authorization: "hush"}, own: nats.Token("hush"), flags: "--nats-token hush"},
		"token-in-url": {options: &natsserver.Options{Authorization: "hush"}, own: nats.Token("hush"), inURL: "hush@"},
		"creds":        {options: signed, own: nats.UserCredentials(credentials), flags: "--nats-creds " + credentials},
	} {
		s.Fill(name, "max_attempts=1", 3)
		c.options.TLSConfig, c.options.TLSVerify, c.options.TLSTimeout, c.options.AuthTimeout = config.Clone(), true, 30, 30
		broker := brokers.NATS(t, c.options)
		stream := brokers.CreateStream(t, broker, c.own)
		if name == "password" {
			s.Forward(t, name, "nats://me:hushwrong@"+broker.Addr().String()+"/hush.a", tlsFlags...).AwaitOutage("Authorization Violation")
		}
		s.Forward(t, name, "nats://"+c.inURL+broker.Addr().String()+"/hush.a", append(strings.Fields(c.flags), tlsFlags...)...)
		s.AwaitDepth(name, 0)
		brokers.WantMessages(t, stream, 3)
	}
}
