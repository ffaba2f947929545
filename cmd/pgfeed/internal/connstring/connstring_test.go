package connstring

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

var must = pgtest.Must

func TestMain(m *testing.M) { pgtest.Main(m) }

// isolate hides this machine's own settings, and returns an empty home folder.
func isolate(t *testing.T) (home string) {
	for _, assignment := range os.Environ() {
		if name, _, _ := strings.Cut(assignment, "="); strings.HasPrefix(name, "PG") && !strings.HasPrefix(name, "PGFEED_") {
			t.Setenv(name, "")
			must(t, os.Unsetenv(name))
		}
	}
	home = t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("PGSYSCONFDIR", home)
	return home
}

func summary(config *pgxpool.Config) string {
	c := config.ConnConfig
	return fmt.Sprintf("%s|%s|%s|%d|%s|%v", c.User, c.Password, c.Host, c.Port, c.Database, c.RuntimeParams)
}

func wantSummary(t *testing.T, text, want string) {
	t.Helper()
	if config, err := Parse(text); err != nil {
		t.Errorf("%s: %v", text, err)
	} else if got := summary(config); got != want {
		t.Errorf("%s is read as %s, want %s", text, got, want)
	}
}

func wantRefusal(t *testing.T, text, mentions string) {
	t.Helper()
	if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), mentions) || strings.Contains(err.Error(), "hush") {
		t.Errorf("%s got %v, want a mention of %q and none of the password", text, err, mentions)
	}
}

func TestPastedStringsWork(t *testing.T) {
	isolate(t)
	const url = "postgres://me:hush@db:6432/shop"
	for _, text := range []string{
		url, " " + url + "\n", `"` + url + `"`, "'" + url + "'", "`" + url + "`", "“" + url + "”", url + "?",
		"DATABASE_URL=" + url, `export DATABASE_URL="` + url + `"`, "DATABASE_URL: " + url, `url = "` + url + `"`,
		"psql " + url, "$ psql '" + url + "'", "psql -d " + url, "psql --dbname=" + url,
		"postgresql+psycopg://me:hush@db:6432/shop", "POSTGRESQL://me:hush@db:6432/shop",
		"jdbc:postgresql://db:6432/shop?user=me&password=hush", "spring.datasource.url=jdbc:postgresql://db:6432/shop?user=me&password=hush",
		"postgres://?host=db&port=6432&dbname=shop&user=me&password=hush",
		"host=db port=6432 dbname=shop user=me password=hush", `psql "host=db port=6432 dbname=shop user=me password=hush"`,
		"host = 'db'port=6432\ndatabase=shop user=me password=h\\ush",
	} {
		wantSummary(t, text, "me|hush|db|6432|shop|map[]")
	}
	t.Setenv("PGHOST", "db")
	t.Setenv("PGUSER", "me")
	wantSummary(t, "shop", "me||db|5432|shop|map[]")
	wantSummary(t, "", "me||db|5432|me|map[]")
	t.Setenv("PGTZ", "UTC")
	wantSummary(t, "postgres://?password=hush==&options=-cjit=off&TimeZone=CET", "me|hush==|db|5432|me|map[options:-cjit=off timezone:CET]")
}

func TestStringsThatPgxReadsKeepTheirMeaning(t *testing.T) {
	isolate(t)
	for _, text := range []string{
		"postgres://me:p%40ss%2F@db/shop", "postgres://me:a#b?c:d&e=f+g@db/shop", "postgres://me@[::1]:1,db/shop", "postgres://me@%2Frun%2Fpg/shop",
		"postgres:///my@shop?user=me", "postgres://db:5432/shop?user=me@server&password=a@b", "postgres://me@db/shop?options=-c%20jit%3Doff",
		"postgres://me:x@db/shop?default_query_exec_mode=cache_describe&pool_max_conns=3&enable_seqscan=off&app.bypass=on",
		`user=me dbname='my shop' password='it\'s a://b@c password=d' enable_seqscan=off`, "user=me dbname=shop password=x search_path=app statement_timeout=5s",
	} {
		theirs, err := pgxpool.ParseConfig(text)
		must(t, err)
		wantSummary(t, text, summary(theirs))
	}
}

func TestMistakesNameTheirCause(t *testing.T) {
	must(t, os.WriteFile(filepath.Join(isolate(t), ".pg_service.conf"), nil, 0o600))
	for text, mentions := range map[string]string{
		"postgres://me:hush@db/shop?schema=public":            "schema is not",
		"postgres://me:hush@db/shop?pgbouncer=true":           "pgbouncer is not",
		"postgres://me:hush@db/shop?ssl=false":                "write sslmode",
		"postgres://me:hush@db/shop?ssl_mode=require":         "ssl_mode is not",
		"postgres://me:hush@db/shop?sslmode=required":         "sslmode",
		"postgres://me:hush@db/shop?sslrootcert=/absent":      "CA file: open /absent",
		"postgres://me:hush@db/shop?chanel_binding=require":   "chanel_binding is not",
		"password=hush Require_Auth=md5":                      "follows the password",
		"require_oauth=md5 password=hush":                     "require_oauth is not",
		"connect_timeout=5;password=hush":                     "seems to hold",
		"search_path= password=hush":                          "search_path seems to hold",
		"postgres://me:hush@db/shop?target_session_attrs=all": "target_session_attrs",
		"postgres://me:hush@db/shop?keepalives_idle=soon":     "keepalives_idle",
		"postgres://me:hush@db/shop?hostaddr=::1,::2":         "hostaddr",
		"postgres://me:hush@db/shop -c 'SELECT 1'":            "space",
		"postgres://me:hush":                                  "port",
		"postgres://me%3Ahush@db/shop":                        "percent-encoded",
		"postgres://me:hush%40db/shop":                        "port",
		"postgres://postgres://me:hush@db/shop":               "percent-encoded",
		"postgres://db/shop&password=hush":                    "dbname or PGDATABASE seems to hold",
		"postgres://db/shop?user=me;password=hush":            "user or PGUSER seems to hold",
		"postgres://db/shop?pasword=hush":                     "pasword is not",
		"mysql://me:hush@db/shop":                             "scheme",
		"postgres:/me:hush@db/shop":                           "not a URL",
		"me:hush@db/shop":                                     "not a URL",
		"db:5432:shop:me:hush":                                "not a URL",
		`"postgres://me:hush@db/shop`:                         "quotes",
		"host=db password='hush":                              "quotes",
		"PGPASSWORD=hush psql -h db":                          "psql command",
		"Host=db;Username=me;Password=hush":                   "lower case",
		"host=db;user=me;password=hush":                       "host or PGHOST seems to hold",
		"user= password=hush":                                 "user or PGUSER seems to hold",
		"dbname=postgres://me:hush@db/shop":                   "dbname or PGDATABASE seems to hold",
		"host=me:hush@db":                                     "PGHOST must be",
		"sslnegotiation=drect":                                "sslnegotiation",
		"ssl_max_protocol_version=TLSv1.1":                    "ssl_max_protocol_version",
	} {
		wantRefusal(t, text, mentions)
	}
	for variable, mentions := range map[string]string{
		"PGHOST": "PGHOST", "PGPORT": "invalid port", "PGDATABASE": "PGDATABASE", "PGUSER": "PGUSER", "PGSERVICE": "a PG* variable seems to hold",
	} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "postgres://me:hush@db/shop")
			wantRefusal(t, "", mentions)
		})
	}
}

func TestNoPieceOfAnUnescapedPasswordLeavesItsPlace(t *testing.T) {
	isolate(t)
	const specials = "@/?#:&=%,;'\"\\[] +\n_"
	for _, form := range []string{
		"postgres://me:%s@db:5432/shop?sslmode=disable", "postgres://me:%s@db", "postgres://db/shop?password=%s&user=me",
		"postgres://db:5432?search_path=app&password=%s", "host=db password=%s user=me", "host=db password='%s' user=me",
	} {
		for _, first := range specials {
			for _, second := range specials {
				// Digits at the start could pass for a port.
				for _, start := range []string{"hush", "7707"} {
					text := fmt.Sprintf(form, fmt.Sprintf("%s%chu_sh%chush", start, first, second))
					var shown string
					if config, err := Parse(text); err != nil {
						shown = err.Error()
					} else {
						config.ConnConfig.Password = ""
						shown = summary(config)
						for _, fallback := range config.ConnConfig.Fallbacks {
							shown += fmt.Sprint(fallback.Host, fallback.Port)
						}
					}
					if strings.Contains(shown, "hush") || strings.Contains(shown, "hu_sh") || strings.Contains(shown, "7707") {
						t.Errorf("%q shows as %s", text, shown)
					}
				}
			}
		}
	}
}

func TestWhatCannotBeHonouredIsRefusedByName(t *testing.T) {
	home := isolate(t)
	for _, parameter := range []string{
		"gssencmode=require", "gssdelegation=1", "sslcrl=a", "sslcrldir=a", "requirepeer=postgres", "sslkeylogfile=a", "replication=database",
		"scram_client_key=hush", "scram_server_key=hush", "oauth_issuer=a", "oauth_client_id=a", "oauth_client_secret=hush", "oauth_scope=a",
	} {
		name, value, _ := strings.Cut(parameter, "=")
		t.Run(name, func(t *testing.T) {
			must(t, os.WriteFile(filepath.Join(home, ".pg_service.conf"), []byte("[shop]\n"+parameter), 0o600))
			for _, text := range []string{parameter, "postgres://me:hush@db/shop?" + parameter, "service=shop"} {
				wantRefusal(t, text, name)
			}
			if extraKeywords[name].variable != "" {
				variable := "PG" + strings.ToUpper(name)
				t.Setenv(variable, value)
				wantRefusal(t, "host=db", variable)
			}
		})
	}
}

func TestServiceComesBetweenTheStringAndTheVariables(t *testing.T) {
	home := isolate(t)
	write := func(name, text string) { must(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o600)) }
	write(".pg_service.conf", "[mine]\nhost=db\nport=1\ndbname=shop\nkeepalives=1\nfallback_application_name=feed\n")
	write("pg_service.conf", "[systems]\nhost=named\nhostaddr=127.0.0.1\n")
	write(".pgpass", "named:3:me:me:hush\n")
	t.Setenv("PGUSER", "me")
	t.Setenv("PGPORT", "3")
	t.Setenv("PGDATABASE", "")
	wantSummary(t, "service=mine dbname=other", "me||db|1|other|map[application_name:feed]")
	wantRefusal(t, "service=absent", "service: absent")
	t.Setenv("PGSERVICE", "systems")
	wantSummary(t, "", "me|hush|127.0.0.1|3|me|map[]")
}
