package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// cursorFile holds one cursor. Without a path it holds and saves nothing.
type cursorFile struct {
	cursor string
	file   *os.File
	length int
}

func openCursorFile(path string) (*cursorFile, error) {
	if path == "" {
		return &cursorFile{}, nil
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	const most = 64 << 10
	stored, err := io.ReadAll(io.LimitReader(file, most))
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), stored) // It replaces what it cannot decode.
	return &cursorFile{cursor: strings.TrimSpace(string(text)), file: file, length: len(stored)}, nil
}

// save covers the old cursor in one write, so that no kill leaves half of each.
func (f *cursorFile) save(cursor string) error {
	if f.file == nil {
		return nil
	}
	line, previous := cursor+"\n", f.length
	f.length = len(line)
	if _, err := f.file.WriteAt(fmt.Appendf(nil, "%-*s", previous, line), 0); err != nil || previous <= f.length {
		return err
	}
	return f.file.Truncate(int64(f.length))
}

func (f *cursorFile) close() {
	if f.file != nil {
		_ = f.file.Sync()
		_ = f.file.Close()
	}
}
