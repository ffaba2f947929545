package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const shortFileBytes = 64 << 10

func readFile(path string, most int64) (string, error) {
	text, err := readDocument(path, most)
	return strings.TrimSpace(text), err
}

// readDocument keeps the space around the text, on which the numbers and the indentation of its lines depend.
func readDocument(path string, most int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	return readText(file, most)
}

// readText reads a file that any editor may have saved.
func readText(file *os.File, most int64) (string, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), most+1))
	if int64(len(text)) > most {
		return "", fmt.Errorf("%s is over the limit of %s", file.Name(), humanize.IBytes(uint64(most)))
	}
	return string(text), err
}
