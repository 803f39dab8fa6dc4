package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// copyTree copies what is in one folder into another, and leaves the copy in the page cache.
func copyTree(from, to string) error {
	buffer := make([]byte, 1<<20)
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(to, name), 0o700)
		}
		return copyFile(filepath.Join(from, name), filepath.Join(to, name), buffer)
	})
}

// copyFile keeps holes, of which Badger leaves gigabytes. It does not let the
// file system share blocks, since such a copy would start cold.
func copyFile(from, to string, buffer []byte) (err error) {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	for end := int64(0); end < info.Size(); {
		var start int64
		start, end = nextData(source, end, info.Size())
		if _, err := io.CopyBuffer(io.NewOffsetWriter(target, start), io.NewSectionReader(source, start, end-start), buffer); err != nil {
			return err
		}
	}
	return target.Truncate(info.Size())
}
