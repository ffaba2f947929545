package pgtemp

import (
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestCachedClusterIsNewEachTime(t *testing.T) {
	if findInstalled() == "" && os.Getenv("CI") == "" {
		t.Skip("missing: an installed Postgres")
	}
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())

	var identifiers [2]int64
	for i := range identifiers {
		server, err := StartCached(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer server.Close()
		conn, err := pgx.Connect(t.Context(), server.URL("postgres"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close(t.Context())
		if _, err := conn.Exec(t.Context(), "CREATE TABLE mine (id int)"); err != nil {
			t.Errorf("start %d: %v", i+1, err)
		}
		if err := conn.QueryRow(t.Context(), "SELECT system_identifier FROM pg_control_system()").Scan(&identifiers[i]); err != nil {
			t.Fatal(err)
		}
	}
	if identifiers[0] != identifiers[1] {
		t.Error("the second start ran initdb again")
	}
}
