package move

import "github.com/pgfeed/pgfeed/internal/lib/bcs"

// movePackage is what layouts need of one version of a package.
type movePackage struct {
	id    address
	types map[typeName]*definition
	// linkage maps the original id of a dependency to the version in use.
	linkage map[address]address
	// size estimates the memory that the package takes.
	size int
}

type typeName struct{ module, name string }

func parsePackage(id address, stored []byte) (*movePackage, error) {
	if len(stored) > maxPackageBytes {
		return nil, undecodable("package %s is larger than %d bytes", id, maxPackageBytes)
	}
	r := bcs.NewReader(stored)
	p := &movePackage{id: r.Address(), types: map[typeName]*definition{}, linkage: map[address]address{}, size: 512}
	r.Fixed(8) // A layout does not depend on version numbers.

	for left := r.Count(); left > 0 && !r.Failed(); left-- {
		r.Bytes() // The bytecode repeats the module's name.
		m, ok := parseModule(r.Bytes())
		if !ok {
			return nil, undecodable("package %s has malformed bytecode", id)
		}
		for _, d := range m.definitions {
			p.types[typeName{d.module, d.name}] = d
		}
		p.size += m.size
	}
	for left := r.Count(); left > 0 && !r.Failed(); left-- {
		name, origin := typeName{string(r.Bytes()), string(r.Bytes())}, address(r.Address())
		if d := p.types[name]; d != nil {
			d.origin, d.hasOrigin = origin, true
		}
	}
	for left := r.Count(); left > 0 && !r.Failed(); left-- {
		original := r.Address()
		p.linkage[original] = r.Address()
		r.Fixed(8)
		p.size += 128
	}
	if !r.Done() || p.id != id {
		return nil, undecodable("package %s is malformed", id)
	}
	return p, nil
}
