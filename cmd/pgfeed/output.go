package main

import (
	"os"
	"time"
)

// readerGrace follows a stop, so that a reader that keeps up is not sent the same lines again.
const readerGrace = time.Second

// output is a file, pipe or terminal whose reader may leave without taking what was written.
type output struct {
	*os.File
	kind os.FileMode
}

func newOutput(file *os.File) output {
	out := output{File: file}
	if info, err := file.Stat(); err == nil {
		out.kind = info.Mode().Type()
	}
	return out
}
