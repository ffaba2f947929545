// Package schema applies the SQL of package migrations, and checks a database's format.
//
// A set is a folder, in which each of these is optional:
//
//	NNNNN_name.sql     Tables and changes to data. Each runs once, in the order of its number.
//	functions/NAME.sql One function as it is today, with its grants. All run again when one has changed.
//	refresh.sql        Runs after the functions, in their transaction.
//	finish.sql         A query for a statement that needs a transaction to itself. It is repeated until it gives none.
//	trigger.sql        Creates the trigger pgfeed_notify. It may leave the table open, as {table}.
//	damaged.sql        A query that is true if a dump without rows has been loaded. The functions and refresh.sql then run again.
//	unnumbered.sql     A query for the last migration that such a dump of format 1 or 2 has had.
//	down.sql           Drops the tables. before_down.sql runs while the functions are still there, and after_down.sql after the commit.
package schema

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Step is the part of a numbered migration that SQL cannot do. It runs after the file of its number.
type Step func(context.Context, pgx.Tx) error

// Unfinished is what a [Step] returns to have its work so far committed. It then runs again, after its file.
type Unfinished struct{ Done, Total int64 }

func (Unfinished) Error() string { return "the step is unfinished" }

// Set is what pgfeed installs for one source, or for the queues.
type Set struct {
	name       string
	migrations []migration
	// format has the names of the functions, and definitions their files.
	format      format
	definitions map[string]string

	refreshSQL, finishSQL, triggerSQL, damagedSQL, unnumberedSQL string
	beforeDownSQL, downSQL, afterDownSQL                         string
}

type migration struct {
	version int
	sql     string
	step    Step
}

// commits reports whether a migration asks to be committed before the next begins.
// The functions that it finds must then work on what it leaves.
func (m migration) commits() bool { return strings.HasPrefix(m.sql, "-- pgfeed: commit") }

var sets = map[string]*Set{}

// Register makes a set known to [Of]. Only package migrations can embed the files, and this spares it exporting them.
func Register(set *Set) { sets[set.name] = set }

// Of returns a set that package migrations names, or nil for another name.
func Of[Name ~string](name Name) *Set { return sets[string(name)] }

// Load reads the set in a folder, with its steps by their numbers. It panics if two files have one number.
func Load(files fs.FS, name string, steps map[int]Step) *Set {
	read := func(file string) string {
		text, _ := fs.ReadFile(files, file) // A missing file is an empty one.
		return string(text)
	}
	s := &Set{
		name: name, format: format{version: 1}, definitions: map[string]string{},
		refreshSQL: read(name + "/refresh.sql"), finishSQL: read(name + "/finish.sql"),
		triggerSQL: read(name + "/trigger.sql"), downSQL: read(name + "/down.sql"),
		beforeDownSQL: read(name + "/before_down.sql"), afterDownSQL: read(name + "/after_down.sql"),
		damagedSQL: read(name + "/damaged.sql"), unnumberedSQL: read(name + "/unnumbered.sql"),
	}
	numbered, _ := fs.Glob(files, name+"/[0-9]*.sql") // The patterns are valid, and the results sorted.
	for _, file := range numbered {
		number, _, _ := strings.Cut(path.Base(file), "_")
		version, err := strconv.Atoi(number)
		if err != nil || len(s.migrations) > 0 && version <= s.format.version {
			panic(file + " needs a number of its own")
		}
		s.migrations, s.format.version = append(s.migrations, migration{version, read(file), steps[version]}), version
	}
	digest := sha256.New()
	functions, _ := fs.Glob(files, name+"/functions/*.sql")
	for _, file := range functions {
		function := strings.TrimSuffix(path.Base(file), ".sql")
		s.format.functions, s.definitions[function] = append(s.format.functions, function), read(file)
		// Git may have checked the files out with other line endings.
		digest.Write([]byte(strings.ReplaceAll(read(file), "\r", "")))
	}
	s.format.checksum = fmt.Sprintf("%.8x", digest.Sum(nil))
	return s
}
