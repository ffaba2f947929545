package indexer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

// maxTables keeps cursors small, which may have a number for each table.
const maxTables = 64

// Config says how to read one indexer's database.
type Config struct {
	// status is a query, without its semicolon.
	status  string
	commits string
	tables  []tableConfig
}

// file is the YAML.
type file struct {
	Status  string
	Commits string
	// Oldest is a query for that one column of the status, which a preset cannot know.
	Oldest  string
	Tables  []tableConfig
	presets `yaml:",inline"`
}

type tableConfig struct {
	// Name has its schema once it is checked, and quotes where SQL needs them.
	Name  string
	Block string
	Order names
	// Where is a condition in SQL that the table's rows of this chain meet, or empty.
	Where string

	parsed columns.Name
}

// names is a list, which may also be typed as one string with commas.
type names []string

func (n *names) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		return node.Decode((*[]string)(n))
	}
	for name := range strings.SplitSeq(node.Value, ",") {
		*n = append(*n, strings.TrimSpace(name))
	}
	return nil
}

// The library's complaints name the Go types that it decodes into.
var (
	unknownKey = regexp.MustCompile(`field (\S+) not found in type indexer\.(file|tableConfig)`)
	wrongKind  = regexp.MustCompile(`cannot unmarshal !!\w+ (.*)into \S+`)
)

func explainYAML(err error) error {
	text := strings.NewReplacer("yaml: ", "", "unmarshal errors:\n  ", "", "\n  ", "; ").Replace(err.Error())
	text = unknownKey.ReplaceAllStringFunc(text, func(found string) string {
		parts, known := unknownKey.FindStringSubmatch(found), "status, commits, oldest, tables and preset, with schema, chain, source, integrations and depth"
		if parts[2] != "file" {
			known = "name, block, order and where"
		}
		return fmt.Sprintf("%s is an unknown key; the keys here are %s", parts[1], known)
	})
	return errors.New(wrongKind.ReplaceAllString(text, "the value ${1}is of the wrong kind for its key"))
}

// ParseConfig reads the YAML that describes an indexer. It does not look at the database.
func ParseConfig(text []byte) (*Config, error) {
	var f file
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&f); err != nil && !errors.Is(err, io.EOF) {
		return nil, explainYAML(err)
	}
	schema, err := f.applyPreset()
	if err != nil {
		return nil, err
	}
	c := &Config{status: strings.TrimRight(f.Status, "; \t\r\n"), tables: f.Tables}
	switch {
	case c.status == "" || f.Commits == "":
		return nil, errors.New("it needs status and commits, or a preset that stands for them")
	case len(c.tables) == 0 || len(c.tables) > maxTables:
		return nil, fmt.Errorf("tables: it needs from 1 to %d, each as in {name: transfers, block: block_number, order: [log_index]}", maxTables)
	}
	if oldest := strings.TrimRight(f.Oldest, "; \t\r\n"); oldest != "" {
		c.status = "SELECT s.*, (" + oldest + "\n) AS oldest FROM (" + c.status + "\n) s"
	}
	if _, c.commits, err = qualify(f.Commits, schema); err != nil {
		return nil, fmt.Errorf("commits: %w", err)
	}
	for i := range c.tables {
		if err := c.checkTable(i, schema); err != nil {
			return nil, fmt.Errorf("tables, number %d: %w", i+1, err)
		}
	}
	return c, nil
}

func (c *Config) checkTable(i int, schema string) (err error) {
	t := &c.tables[i]
	t.parsed, t.Name, err = qualify(t.Name, schema)
	switch {
	case err != nil:
		return fmt.Errorf("name: %w", err)
	case t.Block == "":
		return fmt.Errorf("%s needs block, the column with a row's block number", t.Name)
	case slices.ContainsFunc(c.tables[:i], func(earlier tableConfig) bool { return earlier.Name == t.Name }):
		return fmt.Errorf("%s is listed twice", t.Name)
	}
	return nil
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// qualify reads a table's name as SQL does, and spells it with its schema.
func qualify(typed, defaultSchema string) (name columns.Name, spelled string, err error) {
	name = columns.ParseName(strings.TrimSpace(typed), columns.LowerASCII)
	// The migration quotes it with these.
	if name.Table == "" || strings.ContainsAny(typed+defaultSchema, `'$\`) {
		return name, "", fmt.Errorf("%q is not a table's name as in SQL, without ', $ and \\", typed)
	}
	name.Schema = cmp.Or(name.Schema, defaultSchema)
	return name, quoteIfNeeded(name.Schema) + "." + quoteIfNeeded(name.Table), nil
}

func quoteIfNeeded(identifier string) string {
	if plainName.MatchString(identifier) {
		return identifier
	}
	return quote(identifier)
}

func quote(identifier string) string { return pgx.Identifier{identifier}.Sanitize() }

// generation changes with the tables and columns that give rows their places. It leaves out the schemas, since a new
// deployment may have another, and each table's where, whose effect on a cursor its digests and mark show.
func (c *Config) generation() uint64 {
	hash := fnv.New64a()
	for _, t := range c.tables {
		_, _ = fmt.Fprintf(hash, "%q %q %q\n", t.parsed.Table, t.Block, []string(t.Order))
	}
	return hash.Sum64()
}
