package nats

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/nats-io/nats.go"
)

const maxCredentialsBytes = 1 << 20

// readingCredentials checks the file now, and reads it again for each connection so that it
// can be renewed. A pipe cannot be read twice, so what it has given is kept.
func readingCredentials(path string) (nats.Option, error) {
	first, err := readCredentials(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nats.UserCredentialBytes(first), nil
	}
	return func(options *nats.Options) error {
		latest, err := readCredentials(path)
		if err != nil {
			return err
		}
		return nats.UserCredentialBytes(latest)(options)
	}, nil
}

func readCredentials(path string) (content []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer func() { _ = file.Close() }()
		content, err = io.ReadAll(io.LimitReader(file, maxCredentialsBytes+1))
	}
	// The path is left out, since the credentials themselves may have been given in its place.
	if quoting, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("--nats-creds must name a file: %w", quoting.Err)
	}
	if len(content) > maxCredentialsBytes {
		return nil, errors.New("the file of --nats-creds is over the limit of 1 MiB")
	}
	return content, err
}
