package connstring

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// commonSettings are the server's settings that are often seen in connection strings, or lack an underscore.
var commonSettings = strings.Fields(`
	application_name options search_path role timezone datestyle intervalstyle jit geqo xmlbinary xmloption work_mem plan_cache_mode
	statement_timeout lock_timeout transaction_timeout idle_in_transaction_session_timeout idle_session_timeout synchronous_commit
	default_transaction_isolation default_transaction_read_only standard_conforming_strings extra_float_digits bytea_output
	client_min_messages tcp_keepalives_idle tcp_keepalives_interval tcp_keepalives_count`)

// otherDrivers has advice for the parameters of Prisma, JDBC and their like.
var otherDrivers = map[string]string{
	"schema":           "remove it, or write search_path",
	"currentSchema":    "remove it, or write search_path",
	"ssl":              "write sslmode",
	"sslaccept":        "write sslmode",
	"sslfactory":       "write sslmode",
	"pgbouncer":        "remove it, since pgfeed detects a pooler",
	"connection_limit": "remove it",
	"pool_timeout":     "remove it",
	"socket_timeout":   "remove it",
}

// isFamiliar reports whether a name is too well known to be a piece of a password.
func isFamiliar(name string) bool {
	return isExtra(name) || slices.Contains(commonSettings, strings.ToLower(name)) || otherDrivers[name] != ""
}

// checkServerSettings refuses what is left over and is no setting of Postgres. It puts the others in lower case.
func checkServerSettings(runtimeParams map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(runtimeParams)) {
		if !isServerSetting(name) {
			advice := cmp.Or(otherDrivers[name], "write libpq's keywords in lower case, as in host=db user=me dbname=shop")
			return fmt.Errorf("%s is not a parameter of libpq or a setting of Postgres; %s", name, advice)
		}
		// Postgres ignores case, so TimeZone must replace the timezone from PGTZ.
		value := runtimeParams[name]
		delete(runtimeParams, name)
		runtimeParams[strings.ToLower(name)] = value
	}
	return nil
}

// isServerSetting reports whether to pass a parameter on. Postgres refuses by its name one that it does not know.
func isServerSetting(name string) bool {
	if slices.Contains(commonSettings, strings.ToLower(name)) || strings.Contains(name, ".") {
		return true
	}
	// A pooler may drop what it does not know, so a misspelt security parameter must stop here.
	return strings.Contains(name, "_") && name == strings.ToLower(name) && otherDrivers[name] == "" && !securityWord.MatchString(name)
}

var securityWord = regexp.MustCompile(`^ssl|^gss|^req|pass|auth$|binding`)
