package main

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func saved(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "saved")
	pgtest.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func parsed(t *testing.T, arguments ...string) *commands {
	t.Helper()
	cli := &commands{}
	_, err := parse(newParser(cli), arguments)
	pgtest.Must(t, err)
	return cli
}

func TestCommaSplitsNoToken(t *testing.T) {
	t.Setenv("PGFEED_QUEUE_TOKEN", "Zq7H1,y")
	serve := parsed(t, "serve", "--source", "table", "--token", "Zq7H1,x", "--token", "@"+saved(t, "# Since May\nnew\n'old' \n")).Serve
	tokens, err := readKeys("", slices.Concat(serve.Access.Token, serve.Queues.QueueToken))
	if want := []string{"Zq7H1,x", "new", "old", "Zq7H1,y"}; err != nil || !slices.Equal(tokens, want) {
		t.Errorf("the tokens are %q and %v, want %q", tokens, err, want)
	}
}

func TestClientTakesTheFirstTokenOfAFile(t *testing.T) {
	file := "@" + saved(t, "# Since May\r\n\"new\"\r\nold\r\n")
	options, err := parsed(t, "tail", "localhost/wax", "--token", file).Tail.Token.options()
	pgtest.Must(t, err)
	renewed, err := options.TokenFunc(t.Context())
	forQueues := parsed(t, "queue", "list", "localhost/wax", "--token", file).Queue.List.access.Token
	if err != nil || options.Token != "new" || renewed != "new" || forQueues != "new" {
		t.Errorf("got %q, then %q and %v, and for queues %q", options.Token, renewed, err, forQueues)
	}
}

func TestListHasNoComments(t *testing.T) {
	for _, test := range []struct{ name, text, want string }{
		{"accounts", "# Hot wallets\r\nalice # since May\r\n#carol\r\n\r\nbob", "[alice bob]"},
		{"where.memo", "# Memos\na, b\n\"#1 # 2\"\nc#", `["a, b" "#1 # 2" c#]`},
		{"where.memo", "a\n#general", `"#general", in line 2, may be a value or have a comment`},
		{"where.to", "0xab # since May", "in line 1, may be a value or have a comment"},
		{"accounts", "# None yet\n", "the list is empty"},
	} {
		values, err := readList(test.name, saved(t, test.text))
		if got := fmt.Sprint(values, err); !strings.Contains(got, test.want) {
			t.Errorf("%q gives %s, want %s", test.text, got, test.want)
		}
	}
}

func TestRepeatedListLosesNoFile(t *testing.T) {
	flags := parsed(t, "queue", "create", "localhost/wax", "--list", "accounts="+saved(t, "alice"), "--list", "accounts=@"+saved(t, "bob")).Queue.Create
	if request, err := flags.request(); err != nil || request.Encode() != "accounts=alice&accounts=bob" {
		t.Errorf("got %v and %v", request, err)
	}
}

func TestCertificateFilesAreBounded(t *testing.T) {
	huge, small := saved(t, strings.Repeat("a", maxPEMBytes+1)), saved(t, "a")
	_, ofAuthority := (&destinationFlags{CACert: pemPath(huge)}).tlsConfig()
	_, ofChain := (&certificateFiles{chain: huge, key: small}).load(new(tls.ClientHelloInfo))
	_, ofKey := (&certificateFiles{chain: small, key: huge}).load(new(tls.ClientHelloInfo))
	for i, err := range []error{ofAuthority, ofChain, ofKey} {
		if !strings.Contains(fmt.Sprint(err), "over the limit of 1") {
			t.Errorf("file %d gives %v", i, err)
		}
	}
}

func TestPastedKeyIsNotQuoted(t *testing.T) {
	_, err := parse(newParser(&commands{}), []string{"serve", "--source", "table", "--jwt-secret", "-----BEGIN PRIVATE KEY-----\nhush"})
	if text := fmt.Sprint(err); !strings.Contains(text, "--jwks-url") || strings.Contains(text, "hush") {
		t.Errorf("got %v", err)
	}
	_, err = (&certificateFiles{chain: saved(t, "a"), key: "-----BEGIN PRIVATE KEY-----\nhush"}).load(new(tls.ClientHelloInfo))
	if text := fmt.Sprint(err); !strings.Contains(text, "not its content") || strings.Contains(text, "hush") {
		t.Errorf("a key in place of its file got %v", err)
	}
}

func TestMisspeltAllowanceIsNotSigned(t *testing.T) {
	if _, err := parseGrant("tables=orders&allow=old,histry"); !strings.Contains(fmt.Sprint(err), `"histry" is not one of`) {
		t.Errorf("got %v", err)
	}
}
