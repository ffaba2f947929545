package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// minHeapGrowth is how far the heap may grow between two collections, however little of it is live.
	minHeapGrowth = 32 << 20
	// defaultPercent is Go's own GOGC.
	defaultPercent = 100
	// smallHeapLimit is a soft limit on memory for as long as the percentage is raised. A burst of clients can keep
	// the next adjustment from running, and a heap that has become large must not then grow ninefold.
	smallHeapLimit = 4 * minHeapGrowth
)

// paceCollector spares a server with few subscribers most of its garbage
// collections. By Go's default, a replay would set one off for every chunk.
// An operator's GOGC stands, and GOMEMLIMIT applies as ever.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		adjustAfterCollection(debug.SetMemoryLimit(-1))
	}
}

func adjustAfterCollection(operatorsLimit int64) {
	// The runtime takes its percentage of both.
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(live)
	percent, limit := growthPercent(live[0].Value.Uint64()+live[1].Value.Uint64()), operatorsLimit
	if percent > defaultPercent {
		limit = min(limit, smallHeapLimit)
	}
	debug.SetGCPercent(percent)
	debug.SetMemoryLimit(limit)
	// The next collection finds this object unreachable.
	runtime.AddCleanup(new(*byte), adjustAfterCollection, operatorsLimit)
}

// growthPercent lets a large heap grow by only a quarter, since it is mostly subscribers who stay.
func growthPercent(liveBytes uint64) int {
	// The runtime reckons with at least this heap.
	const smallestHeap = 4 << 20
	liveBytes = max(liveBytes, smallestHeap)
	return int(100 * max(minHeapGrowth, min(liveBytes, 2*minHeapGrowth), liveBytes/4) / liveBytes)
}
