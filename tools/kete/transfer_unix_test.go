//go:build unix

package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestExportIntoAClosedPipeFails(t *testing.T) {
	source, export := exportOf(t, 20_000)
	require.Equal(t, result{exitFailure, export[:20], "kete: the reader closed the pipe before the export's end\n"},
		runIntoClosingPipe(t, 20, "export", source))
}

func TestExportWritesThroughANamedPipe(t *testing.T) {
	source, export := exportOf(t, 10)
	path, got := filepath.Join(t.TempDir(), "pipe"), make(chan []byte, 1)
	require.NoError(t, unix.Mkfifo(path, 0o600))
	go func() {
		data, _ := os.ReadFile(path) // compared below
		got <- data
	}()
	succeed(t, "", "export", source, path)
	require.Equal(t, export, string(<-got))
}
