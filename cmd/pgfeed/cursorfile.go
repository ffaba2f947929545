package main

import (
	"fmt"
	"io"
	"os"
	"strings"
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
	saved := &cursorFile{file: file}
	text, err := readText(file, shortFileBytes)
	if err != nil {
		saved.close()
		return nil, err
	}
	saved.cursor = strings.TrimSpace(text)
	length, err := file.Seek(0, io.SeekCurrent)
	saved.length = int(length)
	return saved, err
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
