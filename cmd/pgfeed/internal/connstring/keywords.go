package connstring

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// extras are the values of the keywords that libpq has and pgx lacks.
type extras map[string]string

// number returns a checked value, or zero if there is none.
func (e extras) number(name string) int {
	number, _ := strconv.Atoi(e[name])
	return number
}

// extraKeywords are those of libpq 18.
var extraKeywords = map[string]struct {
	variable string
	// check refuses a value that is not empty, without quoting it.
	check func(value string) error
}{
	"hostaddr":                  {"PGHOSTADDR", addresses},
	"load_balance_hosts":        {"PGLOADBALANCEHOSTS", oneOf("disable", "random")},
	"fallback_application_name": {"", anything},
	"keepalives":                {"", integer},
	"keepalives_idle":           {"", integer},
	"keepalives_interval":       {"", integer},
	"keepalives_count":          {"", integer},
	"tcp_user_timeout":          {"", integer},
	"ssl_min_protocol_version":  {"PGSSLMINPROTOCOLVERSION", tlsVersion},
	"ssl_max_protocol_version":  {"PGSSLMAXPROTOCOLVERSION", tlsVersion},

	// These are accepted where they ask for nothing that pgfeed fails to do.
	"client_encoding": {"", anything},
	"sslcompression":  {"", anything},
	"gsslib":          {"", anything},
	"gssencmode":      {"PGGSSENCMODE", oneOf("disable", "prefer")},
	"gssdelegation":   {"PGGSSDELEGATION", oneOf("0")},
	"replication":     {"", oneOf("0", "false", "off", "no")},
	"requiressl":      {"PGREQUIRESSL", anything},

	"sslcrl":              {"PGSSLCRL", unsupported},
	"sslcrldir":           {"PGSSLCRLDIR", unsupported},
	"sslkeylogfile":       {"", unsupported},
	"requirepeer":         {"PGREQUIREPEER", unsupported},
	"scram_client_key":    {"", unsupported},
	"scram_server_key":    {"", unsupported},
	"oauth_issuer":        {"", unsupported},
	"oauth_client_id":     {"", unsupported},
	"oauth_client_secret": {"", unsupported},
	"oauth_scope":         {"", unsupported},
}

func isExtra(name string) bool {
	_, found := extraKeywords[name]
	return found
}

// takeExtras moves them out of what pgx would send to the server, fills in from the environment, and checks them.
func takeExtras(runtimeParams map[string]string) (extras, error) {
	taken := extras{}
	for _, name := range slices.Sorted(maps.Keys(extraKeywords)) {
		keyword, source := extraKeywords[name], name
		value, isGiven := runtimeParams[name]
		if !isGiven {
			value, source = os.Getenv(keyword.variable), keyword.variable
		}
		delete(runtimeParams, name)
		if value == "" {
			continue
		}
		if err := keyword.check(value); err != nil {
			return nil, fmt.Errorf("%s %w", source, err)
		}
		taken[name] = value
	}
	return taken, nil
}

func anything(string) error { return nil }

func unsupported(string) error { return errors.New("is not supported") }

func oneOf(choices ...string) func(string) error {
	return func(value string) error {
		if !slices.Contains(choices, value) {
			return errors.New("is supported only as " + strings.Join(choices, ", "))
		}
		return nil
	}
}

func integer(value string) error {
	if _, err := strconv.ParseInt(value, 10, 32); err != nil {
		return errors.New("must be a whole number")
	}
	return nil
}

// addresses has an element for each host. An empty one leaves that host to be looked up.
func addresses(list string) error {
	for element := range strings.SplitSeq(list, ",") {
		if element != "" && !isAddress(element) {
			return errors.New("must be an IP address")
		}
	}
	return nil
}

func isAddress(value string) bool {
	_, err := netip.ParseAddr(value)
	return err == nil
}
