package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// workload is one named experiment. Most make a list of contenders, pass it to
// [bench.compare], and say which ratios between the rows should hold.
type workload struct {
	name string
	run  func(context.Context, *bench) (report, error)
}

var standardWorkloads = []workload{
	{"latency", latencyWorkload},
	{"hot", hotWorkload},
	{"selective", selectiveWorkload},
	{"replay", replayWorkload},
}

var workloads = slices.Concat(standardWorkloads, []workload{
	{"idle", idleWorkload},
	{"graphql", graphQLWorkload},
	{"tls", tlsWorkload},
	{"interfaces", interfacesWorkload},
	{"subscribers", subscribersWorkload},
	{"accounts", accountsWorkload},
	{"history", historyWorkload},
	{"blocks", blocksWorkload},
	{"crowded", crowdedWorkload},
	{"deflate", deflateWorkload},
	{"tables", tablesWorkload},
	{"tenants", tenantsWorkload},
	{"members", membersWorkload},
	{"indexer", indexerWorkload},
	{"newest", newestWorkload},
	{"iota", iotaWorkload},
	{"capture", captureWorkload},
	{"writers", writersWorkload},
	{"memory", memoryWorkload},
	{"receipt", receiptWorkload},
	{"drain", drainWorkload},
	{"bulk", bulkWorkload},
	{"resume", resumeWorkload},
	{"statements", statementsWorkload},
	{"dormant", dormantWorkload},
	{"queue", queueWorkload},
	{"forward", forwardWorkload},
	{"feeds", feedsWorkload},
})

func chooseWorkloads(names []string) ([]workload, error) {
	if len(names) == 0 {
		return standardWorkloads, nil
	}
	var chosen []workload
	for _, name := range names {
		switch i := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name }); {
		case i >= 0:
			chosen = append(chosen, workloads[i])
		case name == "all":
			chosen = append(chosen, workloads...)
		default:
			return nil, fmt.Errorf("there is no workload %q; choose from %s, or all", name, namesOf(workloads))
		}
	}
	return chosen, nil
}

func namesOf(list []workload) string {
	names := make([]string, len(list))
	for i, w := range list {
		names[i] = w.name
	}
	return strings.Join(names, ", ")
}
