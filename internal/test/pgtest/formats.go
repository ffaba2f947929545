package pgtest

import (
	"compress/gzip"
	"embed"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5"
)

// Each file is from a release that had installed every set: pg_dump -n pgfeed --inserts --no-owner, with now() for its times.
//
//go:embed formats
var formats embed.FS

// Formats are those of the earlier releases.
var Formats = []int{1, 2}

// InstallFormat makes the schema pgfeed as an earlier release did, with no table tracked and no queue.
func (d *Database) InstallFormat(format int) {
	d.t.Helper()
	file, err := formats.Open(fmt.Sprintf("formats/%d.sql.gz", format))
	Must(d.t, err)
	unpacked, err := gzip.NewReader(file)
	Must(d.t, err)
	dump, err := io.ReadAll(unpacked)
	Must(d.t, err)
	// A dump changes its session's settings.
	conn, err := pgx.Connect(d.t.Context(), d.URL)
	Must(d.t, err)
	defer func() { _ = conn.Close(d.t.Context()) }()
	_, err = conn.Exec(d.t.Context(), string(dump))
	Must(d.t, err)
}
