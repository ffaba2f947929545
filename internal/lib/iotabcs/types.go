package iotabcs

import "strings"

// maxTypeDepth is wider than the chain's limit.
const maxTypeDepth = 128

var typeNames = []string{"bool", "u8", "u64", "u128", "address", "signer", "vector", "struct", "u16", "u32", "u256"}

// typeName reads a type tag, and spells it as events do.
func (d *decoder) typeName() string { return d.typeAt(1) }

func (d *decoder) typeAt(depth int) string {
	if depth > maxTypeDepth {
		d.Fail()
	}
	name := typeNames[d.Index(len(typeNames))]
	switch name {
	case "vector":
		name += "<" + d.typeAt(depth+1) + ">"
	case "struct":
		name = d.address().String() + "::" + d.text() + "::" + d.text()
		if arguments := list(d, func() string { return d.typeAt(depth + 1) }); arguments != nil {
			name += "<" + strings.Join(arguments, ",") + ">"
		}
	}
	if len(name) > maxTextBytes {
		d.Fail()
		return ""
	}
	return name
}
