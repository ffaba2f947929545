package main

import "testing"

func TestOnlyASmallHeapGrowsFurtherThanByDefault(t *testing.T) {
	for liveMiB, want := range map[uint64]int{0: 800, 4: 800, 16: 200, 32: 100, 64: 100, 128: 50, 4096: 25} {
		if got := growthPercent(liveMiB << 20); got != want {
			t.Errorf("%d MiB may grow by %d%%, want %d%%", liveMiB, got, want)
		}
	}
}
