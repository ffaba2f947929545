package indexer

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// edition tells the cursors of one file from those of another. It leaves out the schemas, since a new
// deployment may have another, and each table's where, whose effect on a cursor its digests and mark show.
type edition struct {
	// generation changes with the tables and columns that give rows their places.
	generation uint64
	// integrations is 0 if the file has none, or if a cursor does not say.
	integrations uint32
}

func (c *Config) edition() (e edition) {
	e.generation = hashOf(c.tableLines())
	if c.integrations != nil {
		e.integrations = shorten(hashOf(c.integrationLines()))
	}
	return e
}

func (c *Config) tableLines() (lines []string) {
	for _, t := range c.tables {
		lines = append(lines, fmt.Sprintf("%q %q %q\n", t.parsed.Table, t.Block, []string(t.Order)))
	}
	return lines
}

func (c *Config) integrationLines() (lines []string) {
	for _, name := range c.integrations {
		lines = append(lines, name+"\n")
	}
	return lines
}

// The hash is FNV-1a. A search needs its state as a plain number.
const emptyHash = 14695981039346656037

func hashOn(hash uint64, line string) uint64 {
	for i := range len(line) {
		hash = (hash ^ uint64(line[i])) * 1099511628211
	}
	return hash
}

func hashOf(lines []string) uint64 {
	hash := uint64(emptyHash)
	for _, line := range lines {
		hash = hashOn(hash, line)
	}
	return hash
}

func shorten(hash uint64) uint32 { return uint32(hash>>32) | 1 }

// findEarlier returns the items of which a list consisted when it had some hash, or nil. Each item has a line.
// In a long list it finds only items that were added in one place, since the choices would be too many.
func findEarlier[T any](items []T, lines []string, matches func(hash uint64) bool) []T {
	const shortList = 16
	var search func(next int, hash uint64, kept []T, gaps int, isInGap bool) []T
	search = func(next int, hash uint64, kept []T, gaps int, isInGap bool) []T {
		if next == len(items) {
			if len(kept) > 0 && matches(hash) {
				return kept
			}
			return nil
		}
		if found := search(next+1, hashOn(hash, lines[next]), append(kept, items[next]), gaps, false); found != nil {
			return found
		}
		if !isInGap {
			gaps++
		}
		if gaps > 1 && len(items) > shortList {
			return nil
		}
		return search(next+1, hash, kept, gaps, true)
	}
	return search(0, emptyHash, make([]T, 0, len(items)), 0, false)
}

// earlier returns the file without the tables and integrations that were added after an edition, or nil if it has changed in another way.
func (c *Config) earlier(e edition) *Config {
	earlier := *c
	if earlier.tables = findEarlier(c.tables, c.tableLines(), func(hash uint64) bool { return hash == e.generation }); earlier.tables == nil {
		return nil
	}
	// Any other change of the integrations is left to the digests and the census.
	if kept := findEarlier(c.integrations, c.integrationLines(), func(hash uint64) bool { return shorten(hash) == e.integrations }); kept != nil {
		earlier.integrations = kept
	}
	if added := c.addedSince(&earlier); added != nil {
		for i := range earlier.tables {
			earlier.tables[i].scope = maps.Clone(earlier.tables[i].scope)
			earlier.tables[i].scope[integrationColumn] = notWrittenBySQL(added)
		}
	}
	return &earlier
}

// addedSince returns the integrations that an earlier file lacks.
func (c *Config) addedSince(earlier *Config) (added []string) {
	for _, name := range c.integrations {
		if !slices.Contains(earlier.integrations, name) {
			added = append(added, name)
		}
	}
	return added
}

// variant names a source.
type variant struct {
	edition
	// With confirmations, a block counts as final only once the head is this far above it.
	confirmations int64
}

// variants are the sources that streams with confirmations, and cursors of earlier files, have needed lately.
type variants struct {
	mu    sync.Mutex
	known map[variant]*source
}

// variantOf returns nil for an edition that is not an earlier one of the file.
func (d *database) variantOf(v variant) *source {
	const most = 32
	d.variants.mu.Lock()
	found, isKnown := d.variants.known[v]
	d.variants.mu.Unlock()
	if isKnown {
		return found
	}
	if config := d.file.earlier(v.edition); config != nil {
		found = &source{database: d, variant: v, config: config}
	}
	d.variants.mu.Lock()
	defer d.variants.mu.Unlock()
	if d.variants.known == nil || len(d.variants.known) >= most {
		d.variants.known = map[variant]*source{}
	}
	d.variants.known[v] = found
	return found
}

func (s *source) confirmed(confirmations int64) *source {
	if confirmations == s.confirmations {
		return s
	}
	return s.variantOf(variant{s.edition, confirmations})
}
