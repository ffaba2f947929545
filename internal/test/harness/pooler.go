package harness

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// ThroughPgBouncer returns the database's URL by way of transaction pooling over a few backends.
func ThroughPgBouncer(t *testing.T, db *pgtest.Database) string {
	address, target := FreeAddress(t), db.Config().ConnConfig
	_, port, _ := net.SplitHostPort(address)
	path := filepath.Join(t.TempDir(), "pgbouncer.ini")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `[databases]
pooled = host=127.0.0.1 port=%d dbname=%s user=%s password=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`, target.Port, target.Database, target.User, target.Password, port), 0o600))
	args := []string{path}
	if os.Geteuid() == 0 {
		args = append(args, "--user=nobody")
	}
	bouncer := Background(t, exec.CommandContext(context.Background(), NeedProgram(t, "pgbouncer"), args...))
	eventually(t, "PgBouncer is up", func() bool { return strings.Contains(bouncer.Output(), "process up") })
	return "postgres://anyone@" + address + "/pooled?sslmode=disable"
}
