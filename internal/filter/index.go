package filter

import (
	"encoding/binary"
	"hash/maphash"
	"slices"
)

// Keys is a set of keys.
type Keys map[string]struct{}

// Add adds some keys.
func (k Keys) Add(keys ...string) {
	for _, key := range keys {
		k[key] = struct{}{}
	}
}

// hasAny costs as much as the smaller of the two.
func (k Keys) hasAny(sorted []string) bool {
	if len(k) >= len(sorted) {
		return slices.ContainsFunc(sorted, func(key string) bool {
			_, found := k[key]
			return found
		})
	}
	for key := range k {
		if _, found := slices.BinarySearch(sorted, key); found {
			return true
		}
	}
	return false
}

// Sorted puts keys or values in order and drops those that repeat, in place.
func Sorted(keys []string) []string {
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Term is one value of a row that an index can have. Every row that passes its node has one of Values there.
type Term struct {
	// Name is the same for terms that find the same value in every row.
	Name    string
	Values  []string
	ValueOf func(Row) (value string, found bool)
	// IsIn tells a row whose value is null from one that lacks it. It is nil if no row can lack it.
	IsIn func(Row) bool
}

// KeyMaker gives rows their keys in one index.
type KeyMaker struct{ terms []Term }

// Index returns the keys of the rows that may pass the filter, and what makes a row's.
// Nothing says which term tells subscribers apart, so a key has as many as is cheap.
func (f Filter) Index() (maker KeyMaker, keys Keys) {
	const cheap = 1024
	var terms []Term
	for _, node := range f {
		terms = append(terms, node.Terms()...)
	}
	most := cheap
	for _, term := range terms {
		most = max(most, len(term.Values))
	}
	combined := []string{""}
	for _, term := range terms {
		if len(combined)*len(term.Values) > most {
			continue
		}
		longer := make([]string, 0, len(combined)*len(term.Values))
		for _, value := range term.Values {
			part := string(appendPart(nil, value))
			for _, before := range combined {
				longer = append(longer, before+part)
			}
		}
		term.Values = nil
		combined, maker.terms = longer, append(maker.terms, term)
	}
	keys = make(Keys, len(combined))
	keys.Add(combined...)
	return maker, keys
}

// Name is the same for makers that give every row the same key.
func (m KeyMaker) Name() string {
	var name []byte
	for _, term := range m.terms {
		name = append(append(name, term.Name...), 0)
	}
	return string(name)
}

// AppendKey adds a row's key, unless the row has no value for one of the terms.
func (m KeyMaker) AppendKey(keys []string, row Row) []string {
	key := make([]byte, 0, 128)
	for _, term := range m.terms {
		value, found := term.ValueOf(row)
		if !found {
			return keys
		}
		key = appendPart(key, value)
	}
	return append(keys, string(key))
}

// LacksTerm reports whether a row does not have one of the terms at all, not even with null.
func (m KeyMaker) LacksTerm(row Row) bool {
	return slices.ContainsFunc(m.terms, func(term Term) bool { return term.IsIn != nil && !term.IsIn(row) })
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
