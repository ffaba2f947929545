//go:build !linux

package main

import (
	"errors"
	"time"
)

var errNeedsLinux = errors.New("the benchmark needs Linux to read a running server's CPU time and memory; run it in a container")

func usageOf(int) (usage, error) { return usage{}, errNeedsLinux }

func parentCPU(int) (time.Duration, error) { return 0, errNeedsLinux }

func privateMiB(int) (float64, error) { return 0, errNeedsLinux }

func describeHardware() string { return "unknown" }

func openFileLimit() (int, error) { return 0, errNeedsLinux }
