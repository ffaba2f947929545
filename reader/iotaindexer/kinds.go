package iotaindexer

import (
	"slices"
	"strings"
)

// kindNames are in the order of the indexer's numbers.
var kindNames = []string{
	kindSystem, "programmable", "genesis", "consensus_commit_prologue_v1",
	"authenticator_state_update", "randomness_state_update", "end_of_epoch",
}

const (
	// kindSystem stands for every kind but programmable, those to come included.
	kindSystem         = "system"
	programmableNumber = 1
	mostKinds          = 64
)

func kindName(number int16) string {
	if number < 0 || int(number) >= len(kindNames) {
		return kindSystem
	}
	return kindNames[number]
}

// parseKind also takes the names of GraphQL's enum, such as PROGRAMMABLE_TX.
func parseKind(typed string) (string, bool) {
	name := strings.TrimSuffix(strings.ToLower(typed), "_tx")
	return name, slices.Contains(kindNames, name)
}

func kindNumbers(names []string) (numbers []int16) {
	system := slices.Contains(names, kindSystem)
	for number := range int16(mostKinds) {
		if system && number != programmableNumber || slices.Contains(names, kindName(number)) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
