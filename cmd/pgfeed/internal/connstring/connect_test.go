package connstring

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// open connects as a pool does.
func open(t *testing.T, text string) (*pgx.Conn, error) {
	config, err := Parse(text)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	defer pool.Close()
	pooled, err := pool.Acquire(pgtest.Context(t))
	if err != nil {
		return nil, err
	}
	conn := pooled.Hijack()
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
	return conn, nil
}

func pairsOf(db *pgtest.Database) string {
	c := db.Config().ConnConfig
	return fmt.Sprintf("host=%s port=%d user=%s password=%s dbname=%s ", c.Host, c.Port, c.User, c.Password, c.Database)
}

func TestLibpqsParametersConnect(t *testing.T) {
	db := pgtest.New(t)
	isolate(t)
	parameters := strings.Fields(`hostaddr=127.0.0.1 passfile=/absent require_auth=scram-sha-256 channel_binding=prefer connect_timeout=-1
		client_encoding=auto options=-cjit%3Doff fallback_application_name=spare keepalives=1 keepalives_idle=30 keepalives_interval=5 keepalives_count=3
		tcp_user_timeout=9000 replication=false target_session_attrs=read-write load_balance_hosts=random min_protocol_version=3.0 max_protocol_version=latest
		requiressl=0 sslnegotiation=postgres sslcompression=0 sslcertmode=allow sslrootcert=/absent sslcert=/absent sslkey=/absent sslpassword=x sslsni=1 sslcrl=
		ssl_min_protocol_version=TLSv1.2 ssl_max_protocol_version=tlsv1.3 gssencmode=prefer gssencmode=disable gssdelegation=0 gsslib=gssapi krbsrvname=postgres`)
	pairs := " " + strings.NewReplacer("%3D", "=", "sslcrl=", "sslcrl=''").Replace(strings.Join(parameters, " "))
	for _, text := range []string{db.URL + "&" + strings.Join(parameters, "&"), pairsOf(db) + "sslmode=disable" + pairs} {
		conn, err := open(t, text)
		must(t, err)
		var got string
		must(t, conn.QueryRow(t.Context(), "SELECT current_setting('application_name') || ' ' || current_setting('jit')").Scan(&got))
		if got != "spare off" {
			t.Errorf("the session has %s", got)
		}
	}
}

func TestHostsAreTriedInOrderOrAtRandom(t *testing.T) {
	db := pgtest.New(t)
	isolate(t)
	_, link := db.Via()
	_, linkPort, _ := net.SplitHostPort(link.Address)
	text := pairsOf(db) + fmt.Sprintf("host=localhost,localhost hostaddr=127.0.0.1,127.0.0.1 port=%d,%s", db.Config().ConnConfig.Port, linkPort)
	viaLink := func(text string) bool {
		conn, err := open(t, text)
		must(t, err)
		defer conn.Close(t.Context())
		return conn.PgConn().Conn().RemoteAddr().String() == link.Address
	}
	for range 8 {
		if viaLink(text) {
			t.Fatal("the second host came first")
		}
	}
	for _, want := range []bool{true, false} {
		pgtest.Eventually(t, "each host has come first", func() bool { return viaLink(text+" load_balance_hosts=random") == want })
	}
}

// handshake runs a string's TLS against a peer that speaks up to version 1.2. It returns the name that the peer was told.
func handshake(t *testing.T, certificate tls.Certificate, text string) (told string, err error) {
	config, err := Parse(text)
	if err != nil {
		return "", err
	}
	if attempts := attemptsByHost(&config.ConnConfig.Config); len(attempts[0]) != 1 || config.ConnConfig.TLSConfig == nil {
		t.Fatalf("%s may connect without TLS", text)
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	near, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	must(t, err)
	far, err := listener.Accept()
	must(t, err)
	defer far.Close()
	server := tls.Server(far, &tls.Config{Certificates: []tls.Certificate{certificate}, MaxVersion: tls.VersionTLS12})
	var peer sync.WaitGroup
	peer.Go(func() { _ = server.HandshakeContext(t.Context()) })
	err = tls.Client(near, config.ConnConfig.TLSConfig).HandshakeContext(pgtest.Context(t))
	_ = near.Close()
	peer.Wait()
	return server.ConnectionState().ServerName, err
}

func TestTLSParametersAreHonoured(t *testing.T) {
	db := pgtest.New(t)
	home := isolate(t)
	// The standard library's test certificate is for example.com.
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	root := filepath.Join(home, "root.crt")
	must(t, os.WriteFile(root, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}), 0o600))
	verified := "hostaddr=127.0.0.1 sslmode=verify-full sslrootcert=" + root

	for _, tc := range []struct{ text, told, failure string }{
		{text: verified + " host=example.com", told: "example.com"},
		{text: "host=example.com sslmode=require sslsni=0"},
		{text: "hostaddr=127.0.0.1 sslmode=require"},
		{text: "host=/run/pg hostaddr=127.0.0.1 sslmode=require"},
		{text: "hostaddr=127.0.0.1,127.0.0.1 port=1,2 requiressl=1"},
		{text: verified + " host=example.com requiressl=1 sslsni=0"},
		{text: verified + " host=other.invalid requiressl=1", failure: "not other.invalid"},
		{text: verified + " host=example.com sslrootcert=/absent", failure: "/absent"},
		{text: "postgres:///shop?hostaddr=127.0.0.1&sslmode=require"},
		{text: "postgres://other.invalid?sslmode=verify-full&ssl=true&sslrootcert=" + root, failure: "not other.invalid"},
		{text: verified + " host=other.invalid", failure: "not other.invalid"},
		{text: verified + " host=other.invalid sslsni=0", failure: "not other.invalid"},
		{text: verified + " host=example.com ssl_min_protocol_version=TLSv1.3", failure: "protocol version"},
		{text: "jdbc:postgresql://example.com/shop?ssl=true", failure: "failed to verify"},
	} {
		told, err := handshake(t, issuer.TLS.Certificates[0], tc.text)
		if tc.failure == "" && (err != nil || told != tc.told) || tc.failure != "" && (err == nil || !strings.Contains(err.Error(), tc.failure)) {
			t.Errorf("%s told the name %q and got %v", tc.text, told, err)
		}
	}

	must(t, os.Mkdir(filepath.Join(home, ".postgresql"), 0o700))
	must(t, os.WriteFile(filepath.Join(home, ".postgresql", "root.crl"), nil, 0o600))
	wantRefusal(t, verified, "root.crl")

	t.Setenv("PGREQUIRESSL", "1")
	if _, err := open(t, pairsOf(db)); err == nil || !strings.Contains(err.Error(), "refused TLS") {
		t.Errorf("with PGREQUIRESSL, a server without TLS got %v", err)
	}
}
