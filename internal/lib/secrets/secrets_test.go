package secrets_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/lib/secrets"
)

const (
	first  = "hushZq7vKc1mW9xTb4Ld0aYs6RfJ3uNe8HgP2oViQw5="
	second = "hush3bXr8Tn0Vy5Kd2Lm7Qa1Wc6Zf9Gh4Js0Ep3Uo8I="
)

var (
	// These are as long as a full line of openssl's.
	fullLine = strings.Repeat("hushA9+/", 8)
	hexKey   = strings.Repeat("0f", 32)
)

func TestSecretsAreReadAsPeopleSaveThem(t *testing.T) {
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"a space after it":      {first + " \n", []string{first}},
		"double quotes":         {`"` + first + `"`, []string{first}},
		"single quotes":         {" '" + first + "'\r\n", []string{first}},
		"a comma":               {first + ",x", []string{first + ",x"}},
		"comments":              {"# The key of the shop's backend, since May\r\n" + first + "\r\n\r\n  #" + second, []string{first}},
		"two":                   {first + "\r" + second, []string{first, second}},
		"two of hex":            {hexKey + "\n" + hexKey, []string{hexKey, hexKey}},
		"hex and then Base64":   {hexKey + "\n" + first, []string{hexKey, first}},
		"two that are set off":  {fullLine + "\n\n" + first, []string{fullLine, first}},
		"a passphrase":          {"hush now, it is a long one", []string{"hush now, it is a long one"}},
		"a quoted # and spaces": {`"#hush # now"` + "\n" + first, []string{"#hush # now", first}},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := secrets.Parse(test.text); err != nil || !slices.Equal(got, test.want) {
				t.Errorf("got %q and %v, want %q", got, err, test.want)
			}
		})
	}
}

func wantRefusal(t *testing.T, err error, cause string) {
	t.Helper()
	if text := fmt.Sprint(err); !strings.Contains(text, cause) || strings.Contains(text, "hush") {
		t.Errorf("got %v, want %q without the secret", err, cause)
	}
}

func TestWhatIsNoSecretIsRefused(t *testing.T) {
	for name, test := range map[string]struct{ text, cause string }{
		"nothing":                     {" \n", "empty"},
		"empty quotes":                {`""`, "empty"},
		"only a comment":              {"# hush, the key goes here", "only comments"},
		"a title":                     {"The hush key of the shop's backend, since May\n" + first, "line 1 has a space"},
		"another comment":             {first + "\n// hush, this one was rotated in May", "line 2 has a space"},
		"a rule":                      {strings.Repeat("=", 40) + "\n" + first, "line 1 looks like a heading"},
		"YAML's opening":              {"---\n" + first, "line 1 looks like a heading"},
		"a section":                   {"[hush]\n" + first, "line 1 looks like a heading"},
		"a label":                     {"hush:\n" + first, "line 1 looks like a heading"},
		"a secret that was taken out": {first + "\n//" + second, "line 2 looks like a heading"},
		"a name in lower case":        {"pgfeed_jwt_secret=" + first, "variable's name"},
		"a trailing comment":          {first + " # since May", "line 1 has a space"},
		"PEM":                         {"-----BEGIN PUBLIC KEY-----\n" + fullLine + "\n-----END PUBLIC KEY-----", "PEM"},
		"openssl's 64 bytes":          {fullLine + "\n" + "hushhushhushhushhushhu==", "line 2 looks like the rest of line 1"},
		"openssl's 96 bytes":          {fullLine + "\r\n" + fullLine, "line 2 looks like the rest"},
		"base64's output":             {fullLine + "hushhushhush\nhush", "line 2 looks like the rest"},
		"xxd's output":                {hexKey[:60] + "\n0f0f", "line 2 looks like the rest"},
		"a file without @":            {"secrets_test.go", "put @ before it"},
		"a variable":                  {"${JWT_SECRET}", "not been expanded"},
		"a command":                   {"$(openssl rand -base64 32)", "not been expanded"},
		"a line of .env":              {"JWT_SECRET=" + first, "variable's name"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := secrets.Parse(test.text)
			wantRefusal(t, err, test.cause)
		})
	}
}

func TestSigningKeyIsNeitherShortNorPublic(t *testing.T) {
	der, err := x509.MarshalPKIXPublicKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public())
	if err != nil {
		t.Fatal(err)
	}
	for key, cause := range map[string]string{
		first[:31]:                                   "it has 31 bytes",
		"-----BEGIN PUBLIC KEY-----" + first:         "PEM",
		base64.StdEncoding.EncodeToString(der):       "public key",
		`{"kty": "OKP", "x": "` + first + `"}`:       "public key",
		"ssh-ed25519 " + first:                       "public key",
		"https://hush.example/.well-known/jwks.json": "URL",
	} {
		wantRefusal(t, secrets.CheckSigningKey(key), cause)
	}
	if err := secrets.CheckSigningKey(first[:32]); err != nil {
		t.Error(err)
	}
}
