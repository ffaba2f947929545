package iotabcs

// Effects is what came of a transaction.
type Effects struct {
	// Failure is empty if the transaction succeeded.
	Failure string
	Gas     GasSummary
	// GasObject is nil for a system transaction.
	GasObject      *Object
	Dependencies   []Digest
	LamportVersion uint64
	Changes        []Change
	Unchanged      []Unchanged
}

// GasSummary is in NANOs.
type GasSummary struct {
	Computation, ComputationBurned, Storage, StorageRebate, NonRefundable uint64
}

// Change has no Input if the object was made or unwrapped, and no Output if it was deleted or wrapped.
type Change struct {
	ID                   Address
	Input, Output        *Object
	IsCreated, IsDeleted bool
}

// Use says why a shared object stayed as it was.
type Use int

// The uses, as BCS numbers them.
const (
	ReadOnly Use = iota
	MutateDeleted
	ReadDeleted
	Cancelled
	epochConfig
	uses
)

// Unchanged is a shared object that a transaction took. It has a digest only if it was read.
type Unchanged struct {
	Object
	Use Use
}

// ParseEffects reads the column raw_effects.
func ParseEffects(stored []byte) *Effects {
	d, e := newDecoder(stored), &Effects{}
	d.Index(1) // The version.
	if d.Bool() {
		e.Failure = d.failure()
	}
	d.U64() // The epoch.
	e.Gas = GasSummary{d.U64(), d.U64(), d.U64(), d.U64(), d.U64()}
	d.digest() // The transaction's.
	gasIndex := int64(-1)
	if d.Bool() {
		gasIndex = int64(d.U32())
	}
	d.skipOptionalDigest() // Of the events.
	d.Each(func() { e.Dependencies = append(e.Dependencies, d.digest()) })
	e.LamportVersion = d.U64()
	d.Each(func() { e.Changes = append(e.Changes, d.change(e.LamportVersion)) })
	d.Each(func() {
		// The epoch's settings are no input of the transaction.
		if object := d.unchanged(); object.Use != epochConfig {
			e.Unchanged = append(e.Unchanged, object)
		}
	})
	d.skipOptionalDigest() // Of the auxiliary data.

	if gasIndex >= int64(len(e.Changes)) {
		return nil
	}
	if gasIndex >= 0 {
		e.GasObject = e.Changes[gasIndex].Output
	}
	return whole(d, e)
}

func (d *decoder) skipOptionalDigest() {
	if d.Bool() {
		d.digest()
	}
}

func (d *decoder) change(lamportVersion uint64) Change {
	change := Change{ID: d.address()}
	if d.Bool() {
		change.Input = d.version(change.ID)
		change.Input.Owner = d.owner()
	}
	switch d.Index(3) {
	case 1:
		change.Output = &Object{change.ID, lamportVersion, d.digest(), d.owner()}
	case 2: // A package counts its own versions.
		change.Output = d.version(change.ID)
		change.Output.Owner = &Owner{Kind: Immutable}
	}
	operation := d.Index(3)
	change.IsCreated, change.IsDeleted = operation == 1, operation == 2
	return change
}

func (d *decoder) unchanged() Unchanged {
	object := Unchanged{Object{ID: d.address()}, Use(d.Index(int(uses)))}
	if object.Use != epochConfig {
		object.Version = d.U64()
	}
	if object.Use == ReadOnly {
		object.Digest = d.digest()
	}
	return object
}
