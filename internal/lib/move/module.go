package move

import (
	"math"

	"github.com/pgfeed/pgfeed/internal/lib/bcs"
)

const (
	moduleMagic = "\xa1\x1c\xeb\x0b"
	// Later versions of the format have only added tables and kinds, so there is no newest.
	oldestFormat = 5

	moduleTable     = 0x1
	datatypeTable   = 0x2
	identifierTable = 0x7
	addressTable    = 0x8
	structTable     = 0xa
	enumTable       = 0x11

	hasFields = 2
)

// path names a datatype. Bytecode gives the original id of its package.
type path struct {
	address      address
	module, name string
}

func (p path) String() string { return p.address.String() + "::" + p.module + "::" + p.name }

// handle is a module's mention of a datatype, which may be its own.
type handle struct {
	path
	abilities abilities
	isPhantom []bool
}

// module holds the tables of bytecode that describe types.
type module struct {
	identifiers []string
	handles     []*handle
	definitions []*definition
	// size estimates the memory that the module takes.
	size int
}

func parseModule(code []byte) (m *module, ok bool) {
	tables, ok := splitTables(code)
	m = &module{}
	var addresses []address
	var modules []path
	for _, table := range []struct {
		kind    byte
		readRow func(*bcs.Reader)
	}{
		{identifierTable, m.readIdentifier},
		{addressTable, func(r *bcs.Reader) { addresses = append(addresses, r.Address()) }},
		{moduleTable, func(r *bcs.Reader) { modules = append(modules, path{address: pick(r, addresses), module: m.name(r)}) }},
		{datatypeTable, func(r *bcs.Reader) { m.readHandle(r, modules) }},
		{structTable, m.readStruct},
		{enumTable, m.readEnum},
	} {
		r := bcs.NewReader(tables[table.kind])
		for rows := 0; ok && r.Len() > 0; rows++ {
			table.readRow(&r)
			ok = !r.Failed() && rows <= math.MaxUint16
		}
	}
	return m, ok
}

func splitTables(code []byte) (tables map[byte][]byte, ok bool) {
	r := bcs.NewReader(code)
	// The version's top byte names the chain.
	if string(r.Fixed(4)) != moduleMagic || r.U32()&0xffffff < oldestFormat {
		return nil, false
	}
	type span struct{ offset, length int }
	spans := map[byte]span{}
	for range r.ULEB(math.MaxUint8) {
		kind := r.U8()
		spans[kind] = span{r.ULEB(len(code)), r.ULEB(len(code))}
	}
	body := r.Fixed(r.Len())
	tables = map[byte][]byte{}
	for kind, s := range spans {
		if s.offset+s.length > len(body) {
			return nil, false
		}
		tables[kind] = body[s.offset:][:s.length]
	}
	return tables, !r.Failed()
}

// readIdentifier blanks an odd name, which is a fault only if a type uses it.
func (m *module) readIdentifier(r *bcs.Reader) {
	name := string(r.Bytes())
	if !isName(name) {
		name = ""
	}
	m.identifiers = append(m.identifiers, name)
	m.size += 32 + len(name)
}

func (m *module) name(r *bcs.Reader) string {
	name := pick(r, m.identifiers)
	if name == "" {
		r.Fail()
	}
	return name
}

func (m *module) readHandle(r *bcs.Reader, modules []path) {
	h := &handle{path: pick(r, modules)}
	h.name = m.name(r)
	h.abilities = abilities(r.ULEB(0xf))
	h.isPhantom = make([]bool, r.ULEB(math.MaxUint8))
	for i := range h.isPhantom {
		r.ULEB(0xf) // The chain has checked the parameter's constraints.
		h.isPhantom[i] = r.Bool()
	}
	m.handles = append(m.handles, h)
	m.size += 112 + len(h.isPhantom)
}

// pick reads an index and returns that row of the table.
func pick[T any](r *bcs.Reader, table []T) (row T) {
	if i := r.Index(len(table)); !r.Failed() {
		return table[i]
	}
	return row
}
