package migrations_test

import (
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/migrations"
)

func TestNewSetsAreRefusedWhereTheyWouldBePublished(t *testing.T) {
	t.Parallel()
	for name, publish := range map[string]string{
		"all tables": "CREATE PUBLICATION theirs FOR ALL TABLES",
		"the schema": "CREATE SCHEMA pgfeed; CREATE PUBLICATION theirs FOR TABLES IN SCHEMA pgfeed",
	} {
		t.Run(name, func(t *testing.T) {
			db, _ := newMemento(t)
			if name == "the schema" && db.Count("SELECT current_setting('server_version_num')::int") < 150000 {
				t.Skip("this version cannot publish a schema")
			}
			db.Do("CREATE PUBLICATION harmless FOR TABLE sync;" + publish)
			const tablesMade = "SELECT count(*) FROM pg_class WHERE relnamespace = to_regnamespace('pgfeed')"

			for _, set := range []migrations.Set{migrations.Memento, migrations.IOTA, migrations.Table, migrations.Queues} {
				for _, err := range []error{
					migrations.Up(t.Context(), db.Pool, set),
					migrations.UpWith(t.Context(), db.Pool, set, migrations.Options{WAL: true}),
					migrations.UpWith(t.Context(), db.Pool, set, migrations.Options{AllowPublications: []string{"harmless"}}),
				} {
					if err == nil || !strings.Contains(err.Error(), "publication theirs,") {
						t.Errorf("%s got %v", set, err)
					}
				}
			}
			if db.Count(tablesMade)+db.Count("SELECT count(*) FROM pg_trigger") != 0 {
				t.Error("something was installed")
			}

			must(t, migrations.UpWith(t.Context(), db.Pool, migrations.Table, migrations.Options{AllowPublications: []string{"theirs"}}))
			must(t, migrations.Down(t.Context(), db.Pool, migrations.Table))
		})
	}
}
