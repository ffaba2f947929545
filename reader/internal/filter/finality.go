package filter

import (
	"strconv"

	"github.com/pgfeed/pgfeed/reader"
)

const (
	nameIrreversible  = "irreversible"
	nameConfirmations = "confirmations"

	maxConfirmations = 10_000
)

// Finality says how settled a block must be before a stream gets it.
type Finality struct {
	// Reversible says that the stream runs above the final block, with forks.
	Reversible bool
	// Confirmations is how far the head must be above a final block.
	Confirmations int64
}

// ParseFinality reads "irreversible" and "confirmations". The second implies the first.
func ParseFinality(request reader.Request) (Finality, error) {
	isFinalOnly, err := request.Bool(nameIrreversible)
	if err != nil {
		return Finality{}, err
	}
	confirmations, isConfirmed, err := request.Number(nameConfirmations)
	if err != nil || confirmations > maxConfirmations {
		return Finality{}, reader.BadRequest(nameConfirmations, "it must be one whole number from 0 to %d", maxConfirmations)
	}
	if _, isStated := request[nameIrreversible]; isConfirmed && isStated && !isFinalOnly {
		return Finality{}, reader.BadRequest(nameConfirmations, "it gives final blocks only, which contradicts irreversible=false; give one of the two")
	}
	return Finality{Reversible: !isFinalOnly && !isConfirmed, Confirmations: confirmations}, nil
}

// Apply puts the finality in a filter of the hub's. The confirmations also join its selection, so that a queue stores them.
func (f Finality) Apply(shared reader.Filter) reader.Filter {
	shared.Reversible, shared.Confirmations = f.Reversible, f.Confirmations
	if f.Confirmations > 0 {
		lists := map[string][]string{}
		for name := range shared.Selection.Request() {
			lists[name] = shared.Selection.Values(name)
		}
		lists[nameConfirmations] = []string{strconv.FormatInt(f.Confirmations, 10)}
		shared.Selection = reader.NewSelection(lists)
	}
	return shared
}
