package filter

import (
	"encoding/binary"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/tidwall/gjson"
)

// Keys is a set of keys, in order. Most subscribers have a few, for which a map would be large.
type Keys []string

// With returns a set that has some more keys, and is not nil.
func (k Keys) With(keys ...string) Keys {
	return Sorted(append(append(make(Keys, 0, len(k)+len(keys)), k...), keys...))
}

// Has reports whether it has a key.
func (k Keys) Has(key string) bool {
	_, found := slices.BinarySearch(k, key)
	return found
}

// hasAny costs about as much as the smaller of the two.
func (k Keys) hasAny(others Keys) bool {
	if len(k) < len(others) {
		return slices.ContainsFunc(k, others.Has)
	}
	return slices.ContainsFunc(others, k.Has)
}

// Sorted puts keys or values in order and drops those that repeat, in place.
func Sorted(keys []string) []string {
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Term is one value of a row that an index can have.
type Term struct {
	// Name is the same for terms that find the same value in every row.
	Name string
	// Values are sorted.
	Values []string
	// List is the node or the test's list that it comes from, and field the field. One of the two is nil.
	List  *Where
	field *Field
	// HasElements says that the row's value is an array, each of whose elements counts.
	HasElements bool
}

// Branch is one way for a row to pass a node. Such a row has one of the values of each of its terms.
type Branch []Term

func (b Branch) isEmpty() bool { return len(b) == 0 }

func (b Branch) name() string {
	var name strings.Builder
	for _, term := range b {
		name.WriteString(term.Name + "\x00")
	}
	return name.String()
}

// anyRow is for a node that an index can say nothing of.
var anyRow = []Branch{nil}

// maxBranches bounds the keys that a row has in one index.
const maxBranches = 8

// Branches returns ways of which every row that passes takes one.
func (f Filter) Branches() []Branch { return branchesOfAll(f) }

func branchesOfAll[T Node](nodes []T) []Branch {
	all := anyRow
	for _, node := range nodes {
		own := node.Branches()
		if len(all)*len(own) > maxBranches {
			continue
		}
		var combined []Branch
		for _, before := range all {
			for _, branch := range own {
				combined = append(combined, slices.Concat(before, branch))
			}
		}
		all = combined
	}
	return all
}

// keyed returns the terms that the branch's keys are made of, and those keys.
// Nothing says which term tells subscribers apart, so a key has as many as is cheap.
func (b Branch) keyed() (terms Branch, keys []string) {
	const cheap = 1024
	most, hasElements := cheap, false
	b = b.merged()
	for _, term := range b {
		most = max(most, len(term.Values))
	}
	keys = []string{""}
	for _, term := range b {
		if len(keys)*len(term.Values) > most || hasElements && term.HasElements {
			continue
		}
		longer := make([]string, 0, len(keys)*len(term.Values))
		for _, value := range term.Values {
			for _, before := range keys {
				longer = append(longer, string(appendPart([]byte(before), value)))
			}
		}
		// An index may outlive the stream, so it must not hold on to the values.
		if term.Values = nil; term.List != nil {
			term.List = &Where{selector: term.List.selector, isColumn: term.List.isColumn}
		}
		keys, terms, hasElements = longer, append(terms, term), hasElements || term.HasElements
	}
	return terms, keys
}

// merged sorts the terms by name, and makes one of those that are about the same single value.
func (b Branch) merged() (merged Branch) {
	for _, term := range slices.SortedStableFunc(slices.Values(b), func(a, b Term) int { return strings.Compare(a.Name, b.Name) }) {
		if last := len(merged) - 1; last >= 0 && merged[last].Name == term.Name && !term.HasElements {
			merged[last].Values = slices.DeleteFunc(slices.Clone(merged[last].Values), func(value string) bool {
				_, isShared := slices.BinarySearch(term.Values, value)
				return !isShared
			})
		} else {
			merged = append(merged, term)
		}
	}
	return merged
}

// KeyMaker gives rows their keys in one index: one for each kind of branch.
type KeyMaker struct {
	kinds []Branch
	name  string
}

// Index returns the keys of the rows that may pass one of some filters, and what makes a row's.
func Index(filters ...Filter) (maker *KeyMaker, keys Keys) {
	type kind struct {
		terms Branch
		keys  []string
	}
	kinds := map[string]kind{}
	for _, f := range filters {
		for _, branch := range f.Branches() {
			terms, own := branch.keyed()
			name := terms.name()
			kinds[name] = kind{terms, append(kinds[name].keys, own...)}
		}
	}
	if _, passesAny := kinds[""]; passesAny || len(kinds) > 2*maxBranches {
		kinds = map[string]kind{"": {keys: []string{""}}}
	}
	maker = &KeyMaker{}
	for i, name := range slices.Sorted(maps.Keys(kinds)) {
		maker.kinds, maker.name = append(maker.kinds, kinds[name].terms), maker.name+name+"\x00"
		for _, key := range kinds[name].keys {
			keys = append(keys, string(rune(i))+key)
		}
	}
	if known, isKnown := commonMakers.Get(maker.name); isKnown {
		return known, keys.With()
	}
	commonMakers.Add(maker.name, maker)
	return maker, keys.With()
}

// commonMakers lets the streams of one index share its maker.
var commonMakers, _ = lru.New[string, *KeyMaker](256)

// Name is the same for makers that give every row the same keys.
func (m *KeyMaker) Name() string { return m.name }

// Kinds counts the kinds of branch.
func (m *KeyMaker) Kinds() int { return len(m.kinds) }

// FindsAll reports whether every row has the same key, so that the index spares nobody anything.
func (m *KeyMaker) FindsAll() bool { return len(m.kinds) == 1 && m.kinds[0].isEmpty() }

// AppendKeys adds a row's key for each kind of branch, unless the row has no value for one of its terms.
func (m *KeyMaker) AppendKeys(keys []string, row Row) []string {
	for i, terms := range m.kinds {
		keys = terms.appendKeys(keys, append(make([]byte, 0, 128), byte(i)), row)
	}
	return keys
}

func (b Branch) appendKeys(keys []string, key []byte, row Row) []string {
	for i, term := range b {
		if term.field != nil {
			key = appendPart(key, term.field.KeyOf(row))
			continue
		}
		value := gjson.Get(row.Data, term.List.selector)
		if term.HasElements {
			for element := range elementsOf(value) {
				if text, isScalar := Text(element); isScalar {
					keys = b[i+1:].appendKeys(keys, appendPart(key, Coarsely.Normalise(text)), row)
				}
			}
			return keys
		}
		text, isScalar := Text(value)
		if !isScalar {
			return keys
		}
		if term.List.isColumn {
			text = Coarsely.Normalise(text)
		}
		key = appendPart(key, text)
	}
	return append(keys, string(key))
}

// LacksTerm reports whether a row does not have one of the terms at all, not even with null.
func (m *KeyMaker) LacksTerm(row Row) bool {
	return slices.ContainsFunc(slices.Concat(m.kinds...), func(term Term) bool { return term.List != nil && !term.List.IsIn(row) })
}

var keySeed = maphash.MakeSeed()

func appendPart(key []byte, value string) []byte {
	// A key only has to find its events among fewer others, and a long value would be repeated in every combination.
	const longestValue = 80
	if len(value) > longestValue {
		return append(binary.BigEndian.AppendUint64(key, maphash.String(keySeed, value)), 0)
	}
	return append(append(key, value...), 0)
}
