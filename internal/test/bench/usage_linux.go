package main

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func usageOf(pid int) (usage, error) {
	// This is clock_getcpuclockid(3). It counts nanoseconds, where /proc counts ticks of 10 ms.
	const schedulerClock = 2
	var cpu unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &cpu); err != nil {
		return usage{}, fmt.Errorf("reading the CPU time of process %d: %w", pid, err)
	}
	peak, err := mebibytes(procField(fmt.Sprintf("/proc/%d/status", pid), "VmHWM"))
	if err != nil {
		return usage{}, fmt.Errorf("reading the memory of process %d: %w", pid, err)
	}
	return usage{cpu: time.Duration(cpu.Nano()), peakResidentMiB: peak}, nil
}

// parentCPU is the CPU time of a process's parent, with that of the parent's children that have ended.
func parentCPU(pid int) (time.Duration, error) {
	stat, err := os.ReadFile("/proc/" + procField(fmt.Sprintf("/proc/%d/status", pid), "PPid") + "/stat")
	if err != nil {
		return 0, err
	}
	// After the name come the state and ten numbers, and then four times in ticks of 10 ms.
	var cpu time.Duration
	for _, field := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[11:15] {
		ticks, err := strconv.Atoi(field)
		if err != nil {
			return 0, err
		}
		cpu += time.Duration(ticks) * 10 * time.Millisecond
	}
	return cpu, nil
}

// privateMiB is the resident memory that a process shares with no file and no segment.
func privateMiB(pid int) (float64, error) {
	return mebibytes(procField(fmt.Sprintf("/proc/%d/status", pid), "RssAnon"))
}

func describeHardware() string {
	memory, _ := mebibytes(procField("/proc/meminfo", "MemTotal"))
	return fmt.Sprintf("%s, %.0f GiB", procField("/proc/cpuinfo", "model name"), memory/1024)
}

// openFileLimit holds for the servers too, since every Go program raises its own as far as it may.
func openFileLimit() (int, error) {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, math.MaxInt32)), err
}

func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return "unknown"
}

func mebibytes(field string) (float64, error) {
	kibibytes, err := strconv.ParseFloat(strings.TrimSuffix(field, " kB"), 64)
	return kibibytes / 1024, err
}
