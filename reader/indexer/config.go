package indexer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"go.yaml.in/yaml/v3"

	"github.com/pgfeed/pgfeed/internal/filter"
	"github.com/pgfeed/pgfeed/reader/internal/columns"
)

// maxTables bounds the statements, which have a part for each table.
const maxTables = 64

// Config says how to read one indexer's database.
type Config struct {
	// status is a query, without its semicolon.
	status  string
	commits []string
	tables  []tableConfig
	// chain tells this chain from another in the same database.
	chain string
	// integrations are Shovel's, in order.
	integrations []string
	// vet, unless it is nil, looks for a set-up of the indexer under which its rows are not the chain's.
	vet vetter
	// vetted are the tables that only vet reads.
	vetted []string
}

// file is the YAML.
type file struct {
	Status  string
	Commits names
	// Oldest and HeadTime are queries for those columns of the status.
	Oldest   string
	HeadTime string `yaml:"head_time"`
	Tables   []tableConfig
	presets  `yaml:",inline"`
}

type tableConfig struct {
	// Name has its schema once it is checked, and quotes where SQL needs them.
	Name string
	// Block and Order are columns or expressions.
	Block string
	Order names
	// Where is a condition in SQL that the table's rows of this chain meet, or empty.
	Where string

	parsed columns.Name
	// scope has further conditions by their columns. Each applies if the table has that column.
	scope map[string]string
}

// names is a list, which may also be typed as one string with commas.
type names []string

func (n *names) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		return node.Decode((*[]string)(n))
	}
	if strings.Contains(node.Value, "(") {
		*n = names{node.Value}
		return nil
	}
	for name := range strings.SplitSeq(node.Value, ",") {
		*n = append(*n, strings.TrimSpace(name))
	}
	return nil
}

var leadingTab = regexp.MustCompile(`(?m)^ *\t\s*[^#\s]`)

const knownKeys = "the file's keys are status, commits, oldest, head_time, tables and preset, with schema, chain, network, source, integrations and depth; " +
	"tables is a list whose entries have name, block, order and where; a value that has a comma needs double quotes"

// explainYAML adds the remedy to the library's error, which has the line.
func explainYAML(err error, text []byte) error {
	if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
		return fmt.Errorf("%s (%s)", strings.Join(mismatch.Errors, "; "), knownKeys)
	}
	// The library says only that a character cannot start a token.
	if tab := leadingTab.FindIndex(text); tab != nil {
		return fmt.Errorf("%w (line %d is indented with a tab, and YAML takes only spaces)", err, 1+bytes.Count(text[:tab[1]], []byte("\n")))
	}
	return err
}

const oldestRemedy = "add `oldest: never` to the file if nobody deletes old rows, or else a query for the first block that is kept"

// ParseConfig reads the YAML that describes an indexer. It does not look at the database.
func ParseConfig(text []byte) (*Config, error) {
	var f file
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&f); err != nil && !errors.Is(err, io.EOF) {
		return nil, explainYAML(err, text)
	}
	c := &Config{status: trimQuery(f.Status), commits: f.Commits, tables: f.Tables}
	p, err := f.findPreset()
	if err == nil {
		err = c.checkTables(cmp.Or(p.tablesIn(f.presets), "public"))
	}
	if err == nil && p.apply != nil {
		err = p.apply(c, f.presets)
	}
	if err != nil {
		return nil, err
	}
	for i, typed := range c.commits {
		if _, c.commits[i], err = qualify(typed, "public"); err != nil {
			return nil, fmt.Errorf("commits: %w", err)
		}
	}
	oldest := trimQuery(f.Oldest)
	switch {
	case oldest == "" && !strings.Contains(strings.ToLower(f.Status), "oldest") && !strings.Contains(f.Status, "*"):
		return nil, errors.New("it must say whether old rows are pruned, or a client could miss them unnoticed; " + oldestRemedy)
	case strings.EqualFold(oldest, "never"):
		oldest = "0"
	}
	c.chain = cmp.Or(c.chain, c.status)
	c.setColumn("oldest", oldest)
	c.setColumn("head_time", trimQuery(f.HeadTime))
	return c, nil
}

func trimQuery(typed string) string { return strings.TrimSpace(strings.TrimRight(typed, "; \t\r\n")) }

// setColumn goes before any column of that name that the status has. The query may use the status's other columns.
func (c *Config) setColumn(name, query string) {
	if query != "" {
		c.status = "SELECT (" + query + "\n) AS " + name + ", s.* FROM (" + c.status + "\n) s"
	}
}

func (c *Config) checkTables(schema string) error {
	if len(c.tables) == 0 || len(c.tables) > maxTables {
		return fmt.Errorf("tables: it needs from 1 to %d, each as in {name: transfers, block: block_number, order: [log_index]}", maxTables)
	}
	for i := range c.tables {
		if err := c.checkTable(i, schema); err != nil {
			return fmt.Errorf("tables, number %d: %w", i+1, err)
		}
	}
	return nil
}

func (c *Config) checkTable(i int, schema string) (err error) {
	t := &c.tables[i]
	t.parsed, t.Name, err = qualify(t.Name, schema)
	isCut := func(expression string) bool { return strings.Count(expression, "(") != strings.Count(expression, ")") }
	switch {
	case err != nil:
		return fmt.Errorf("name: %w", err)
	case t.Block == "":
		return fmt.Errorf("%s needs block, the column with a row's block number", t.Name)
	case slices.ContainsFunc(t.Order, isCut):
		return fmt.Errorf("the order of %s has an expression that YAML has cut at a comma; put it in double quotes", t.Name)
	case slices.ContainsFunc(c.tables[:i], func(earlier tableConfig) bool { return earlier.Name == t.Name }):
		return fmt.Errorf("%s is listed twice", t.Name)
	}
	return nil
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// qualify reads a table's name as SQL does, and spells it with its schema.
func qualify(typed, defaultSchema string) (name columns.Name, spelled string, err error) {
	name = columns.ParseName(strings.TrimSpace(typed), filter.LowerASCII)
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

func literal(text string) string {
	return `E'` + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(text) + `'`
}
