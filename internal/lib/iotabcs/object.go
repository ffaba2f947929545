package iotabcs

import (
	"encoding/hex"

	"github.com/mr-tron/base58"
)

// Address is an account or an object.
type Address [32]byte

func (a Address) String() string { return "0x" + hex.EncodeToString(a[:]) }

func (d *decoder) address() Address { return d.Address() }

// Digest names a transaction, or one version of an object.
type Digest [32]byte

func (d Digest) String() string { return base58.Encode(d[:]) }

// A digest has a length before it, though it is always the same.
func (d *decoder) digest() Digest {
	if d.Count() != len(Digest{}) {
		d.Fail()
	}
	return Digest(d.Fixed(32))
}

// OwnerKind says who may use an object.
type OwnerKind int

// The kinds of owner, as BCS numbers them.
const (
	OwnedByAddress OwnerKind = iota
	OwnedByObject
	Shared
	Immutable
	ownerKinds
)

// Owner has an Address if it is one or an object, and an InitialVersion if it is shared.
type Owner struct {
	Kind           OwnerKind
	Address        Address
	InitialVersion uint64
}

func (d *decoder) owner() *Owner {
	owner := &Owner{Kind: OwnerKind(d.Index(int(ownerKinds)))}
	if owner.Kind == Shared {
		owner.InitialVersion = d.U64()
	} else if owner.Kind != Immutable {
		owner.Address = d.address()
	}
	return owner
}

// Object is one version of an object. Its Owner is nil where the bytes do not say.
type Object struct {
	ID      Address
	Version uint64
	Digest  Digest
	Owner   *Owner
}

// version reads a version and a digest of the object.
func (d *decoder) version(id Address) *Object {
	return &Object{ID: id, Version: d.U64(), Digest: d.digest()}
}
