package main

import (
	"cmp"
	"errors"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/apply"
	"github.com/pgfeed/pgfeed/cmd/pgfeed/internal/yamlfile"
	"github.com/pgfeed/pgfeed/fanout"
	"github.com/pgfeed/pgfeed/reader"
)

// feedConfig describes one feed. Flags and the file both fill it.
type feedConfig struct {
	settings
	// tables and queues are nil where the file has no such key.
	tables []apply.Table
	queues []queueConfig
	// rules is nil without any.
	rules *fanout.Rules
}

// settings are the keys of a feed that are also flags.
type settings struct {
	sourceFlags
	databaseFlags
	serveFlags
	installFlags
}

type queueConfig struct {
	apply.Queue
	// forward is nil without a forwarder.
	forward *forwardConfig
}

type forwardConfig struct {
	To secret
	forwardFlags
}

func (c *feedConfig) name() string { return cmp.Or(c.Name, c.Source) }

type configFlag struct {
	Config string `placeholder:"FILE" help:"A YAML file of feeds, whose keys are these flags."`
}

// Validate lets the file stand in for the flags that are otherwise required.
//
//nolint:unparam // The parser calls it.
func (f *configFlag) Validate(command *kong.Context) error {
	for _, flag := range command.Flags() {
		flag.Required = flag.Required && f.Config == ""
	}
	return nil
}

const maxConfigBytes = 1 << 20

func parseConfig(path string) (*yamlfile.File, yamlfile.Value, error) {
	text, err := readDocument(strings.TrimPrefix(path, "@"), maxConfigBytes)
	if err != nil {
		return nil, yamlfile.Value{}, err
	}
	return yamlfile.Parse(path, text)
}

type configReader struct {
	folder string
	// isForApply leaves unread the secrets and variables that only a server needs.
	isForApply bool
}

// appliedFlags are those that say what a database should have.
var appliedFlags = []string{
	"source", "indexer", "name", "database-url", "state-url", "slot-url", "wake", "retain", "max-queues", "max-queue-depth",
	"queues-only", "capture", "allow-unbounded-wal", "allow-publication",
}

func (r *configReader) passesOver(flag *kong.Flag) bool {
	return r.isForApply && !slices.Contains(appliedFlags, flag.Name)
}

// readConfig returns at least one feed. A feed's key comes before a flag, that before a key at the top, and that before a variable.
func readConfig(path string, command *kong.Context, isForApply bool) ([]*feedConfig, error) {
	file, root, err := parseConfig(path)
	if err != nil {
		return nil, err
	}
	r, shared := &configReader{folder: filepath.Dir(strings.TrimPrefix(path, "@")), isForApply: isForApply}, settings{}
	flags := keysOf(&shared)
	for _, flag := range flags {
		// A variable that was meant for something else must not have apply shorten the retention.
		if r.passesOver(flag) || isForApply && flag.Name == "retain" {
			flag.Tag.Envs = nil
		}
		if err := flag.Reset(); err != nil {
			return nil, errors.New(hideSecrets(err.Error(), nil))
		}
	}
	top := root.Keys(flags.names("feeds", "tables", "queues", "access")...)
	for _, given := range command.Path {
		if given.Flag != nil && flags[given.Flag.Name] != nil {
			flags[given.Flag.Name].Target.Set(given.Flag.Target)
			delete(top, given.Flag.Name)
		}
	}
	r.fill(flags, top)
	flags.checkPairs(root)
	for _, key := range []string{"tables", "queues", "access"} {
		if top[key].IsGiven() {
			top[key].Fail("%s belongs to a feed; put it in an entry of feeds", key)
		}
	}

	var feeds []*feedConfig
	for _, entry := range top["feeds"].List() {
		feed := r.readFeed(entry, shared)
		if name := feed.name(); name != "" && slices.ContainsFunc(feeds, func(other *feedConfig) bool { return other.name() == name }) {
			entry.Fail("another feed has the name %.64q; give each its own", name)
		}
		feeds = append(feeds, feed)
	}
	if feeds == nil && file.Err() == nil {
		root.Fail("the file has no feeds; list them under the key feeds")
	}
	return feeds, file.Err()
}

func (r *configReader) readFeed(entry yamlfile.Value, shared settings) *feedConfig {
	feed := &feedConfig{settings: shared}
	flags := keysOf(&feed.settings)
	values := entry.Keys(flags.names("tables", "queues", "access")...)
	for name, value := range values {
		if flag := flags[name]; flag != nil && flag.Tag.Has("shared") {
			value.Fail("%s is the same for all feeds; move it to the top of the file", name)
		}
	}
	// A feed that says who may read it overrules whichever default would contradict that.
	access := &feed.Access
	if values["token"].IsGiven() || values["jwt-secret"].IsGiven() || values["jwks-url"].IsGiven() {
		access.Public = false
	} else if r.fill(flags, map[string]yamlfile.Value{"public": values["public"]}); values["public"].IsGiven() && access.Public {
		access.Token, access.JWTSecret, access.JWKSURL, access.JWTIssuer, access.JWTAudience = nil, nil, "", "", ""
	}
	r.fill(flags, values)

	kind, isKnown := sources[feed.Source]
	if !isKnown && values != nil && !values["source"].IsGiven() {
		entry.Fail("the feed needs a source: %s", strings.ReplaceAll(sourceNames(), ",", ", "))
	}
	for _, key := range []string{"tables", "capture"} {
		if values[key].IsGiven() && isKnown && (!kind.hasLog || feed.QueuesOnly) {
			values[key].Fail("%s is only for the source table, without queues-only", key)
		}
	}
	if !kind.hasLog || feed.QueuesOnly {
		feed.Capture = ""
	}
	feed.tables, feed.queues = readEntries(values["tables"], readTable), readEntries(values["queues"], r.readQueue)
	feed.rules = readRules(values["access"])
	for i, q := range feed.queues {
		if q.Name != "" && slices.ContainsFunc(feed.queues[:i], func(other queueConfig) bool { return other.Name == q.Name }) {
			values["queues"].List()[i].Fail("another queue of the feed has the name %.64q", q.Name)
		}
	}
	return feed
}

// readEntries returns nil only for a key that is absent.
func readEntries[T any](list yamlfile.Value, read func(yamlfile.Value) T) (entries []T) {
	if list.IsGiven() {
		entries = []T{}
	}
	for _, entry := range list.List() {
		entries = append(entries, read(entry))
	}
	return entries
}

// readNamed reads an entry that is a name alone, or has one among its keys.
func readNamed(entry yamlfile.Value, keys ...string) (name string, values map[string]yamlfile.Value) {
	if !entry.HasKeys() {
		return entry.Text(), nil
	}
	if values = entry.Keys(append(keys, "name")...); !values["name"].IsGiven() {
		entry.Fail("the entry needs a name")
	}
	return values["name"].Text(), values
}

func readTable(entry yamlfile.Value) apply.Table {
	name, values := readNamed(entry, "columns", "key", "all-columns")
	table := apply.Table{Name: name, Columns: readNames("columns", values["columns"]), Key: readNames("key", values["key"])}
	var switches struct{ AllColumns bool }
	new(configReader).fill(keysOf(&switches), values)
	if table.AllColumns = switches.AllColumns; table.AllColumns && table.Columns != nil {
		entry.Fail("columns contradicts all-columns; give one of the two")
	}
	if err := table.Check(); name != "" && err != nil {
		entry.Fail("%s", err)
	}
	return table
}

func readNames(key string, list yamlfile.Value) []string {
	texts := readEntries(list, yamlfile.Value.Text)
	if slices.Contains(texts, "") {
		return nil
	}
	names, err := splitList(key, texts)
	if list.IsGiven() && (err != nil || len(names) == 0) {
		list.Fail("%s needs the names of columns", key)
	}
	return names
}

func (r *configReader) readQueue(entry yamlfile.Value) (q queueConfig) {
	name, values := readNamed(entry, "request", "forward")
	q.Name = name
	if typed := values["request"]; typed.IsGiven() {
		request, err := url.ParseQuery(beforeQuery.ReplaceAllString(typed.Text(), ""))
		if err != nil {
			typed.Fail("request is not a query string; join its parts with &, and write %% as %%25")
		}
		q.Request = reader.Request(request)
	}
	if values["forward"].IsGiven() {
		q.forward = r.readForward(values["forward"])
	}
	return q
}

// readForward takes nothing from PGFEED_ variables, which would give one forwarder's secrets to every destination.
func (r *configReader) readForward(entry yamlfile.Value) *forwardConfig {
	forward := &forwardConfig{}
	flags := keysOf(forward)
	for _, flag := range flags {
		flag.Tag.Envs = nil
		_ = flag.Reset() // The defaults are valid.
	}
	values := map[string]yamlfile.Value{"to": entry}
	if entry.HasKeys() {
		values = entry.Keys(flags.names()...)
	}
	if !values["to"].IsGiven() {
		entry.Fail("forward needs to, the URL of its destination")
	}
	r.fill(flags, values)
	flags.checkPairs(entry)
	return forward
}
