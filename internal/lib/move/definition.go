package move

import (
	"math"

	"github.com/pgfeed/pgfeed/internal/lib/bcs"
)

// definition is a struct or an enum as its module declares it.
type definition struct {
	*handle
	// handles are those of the module, which tokens refer to.
	handles []*handle
	// origin is the package version that added the type, and that gives it its name.
	origin    address
	hasOrigin bool
	isEnum    bool
	// A struct has one variant, which has no name.
	variants []declaredVariant
}

type declaredVariant struct {
	name   string
	fields []declaredField
}

type declaredField struct {
	name string
	// tokens spell the type, each part followed by its arguments.
	tokens []token
}

type token struct {
	kind      kind
	arguments uint8
	// index is that of a handle or of a type parameter.
	index uint16
}

func (m *module) readStruct(r *bcs.Reader) {
	d := m.readDefinition(r)
	d.variants = []declaredVariant{{fields: m.readFields(r)}}
}

func (m *module) readEnum(r *bcs.Reader) {
	d := m.readDefinition(r)
	d.isEnum = true
	d.variants = make([]declaredVariant, r.ULEB(math.MaxInt8))
	for i := range d.variants {
		d.variants[i] = declaredVariant{m.name(r), m.readFields(r)}
	}
}

func (m *module) readDefinition(r *bcs.Reader) *definition {
	d := &definition{handle: pick(r, m.handles), handles: m.handles}
	// The chain has no native structs.
	if r.U8() != hasFields {
		r.Fail()
	}
	m.definitions = append(m.definitions, d)
	m.size += 192
	return d
}

func (m *module) readFields(r *bcs.Reader) []declaredField {
	fields := make([]declaredField, r.ULEB(math.MaxUint8))
	m.size += 48
	for i := range fields {
		fields[i] = declaredField{m.name(r), m.readTokens(r)}
		m.size += 48 + 4*cap(fields[i].tokens)
	}
	return fields
}

func (m *module) readTokens(r *bcs.Reader) (tokens []token) {
	for wanted := 1; wanted > 0 && !r.Failed(); wanted-- {
		t := token{kind: kind(r.U8())}
		switch t.kind {
		case kindVector:
			t.arguments = 1
		case kindParameter:
			t.index = uint16(r.ULEB(math.MaxUint8))
		case kindDatatype:
			t.index = uint16(r.Index(len(m.handles)))
		case kindGeneric:
			t = token{kind: kindDatatype, index: uint16(r.Index(len(m.handles))), arguments: uint8(r.ULEB(math.MaxUint8))}
		default:
			if !t.kind.isPrimitive() {
				r.Fail()
			}
		}
		wanted += int(t.arguments)
		tokens = append(tokens, t)
	}
	return tokens
}
