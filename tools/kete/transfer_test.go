package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

// exportOf returns a directory with lines in queue "q", and its export.
func exportOf(t *testing.T, lines int) (dir, export string) {
	dir = newDir(t)
	succeed(t, numberedLines(lines), "put", dir, "q", "--file-size", "1mb")
	r := kete(t, "", "export", dir)
	require.Equal(t, exitSuccess, r.status, r.stderr)
	return dir, r.stdout
}

func requireOnlyFiles(t *testing.T, folder string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	require.Equal(t, want, names)
}

func TestExportToAFileAndImportIt(t *testing.T) {
	source, export := exportOf(t, 1000)
	before, folder, target := fingerprint(t, source), t.TempDir(), newDir(t)
	file := filepath.Join(folder, "backup")
	sent := decode[transferReport](t, succeed(t, "", "export", source, file, "--json", "--max-throughput", "150MiB/s"))
	assert.Equal(t, []int64{1000, int64(len(export))}, []int64{sent.Messages, sent.Bytes})
	assert.Equal(t, before, fingerprint(t, source))

	assert.Contains(t, kete(t, "", "export", source, "-o", file).stderr, "give --force")
	assert.Contains(t, succeed(t, "", "export", source, "-o", file, "--force", "--batch-size", "7"), "exported 1,000 messages")
	requireOnlyFiles(t, folder, "backup")

	config := filepath.Join(t.TempDir(), "kete.toml")
	require.NoError(t, os.WriteFile(config, []byte("[[route]]\nqueue = \"q\"\nstore = \"routed\"\n"), 0o600))
	assert.Contains(t, succeed(t, "", "import", target, file, "--config", config, "--file-size", "1mb"), "imported 1,000 messages")
	assert.Equal(t, pending(t, source, "q"), pending(t, target, "q"))
	assert.DirExists(t, filepath.Join(target, "stores", "routed"))
	requireOnlyFiles(t, filepath.Dir(target), "data")
}

func TestExportPipedIntoImport(t *testing.T) {
	source, _ := exportOf(t, 20_000)
	target := t.TempDir()
	export, imp := keteProcess(t, "export", source, "-", "--json"), keteProcess(t, "import", target, "-")
	var summary strings.Builder
	pipe, err := export.StdoutPipe()
	require.NoError(t, err)
	export.Stderr, imp.Stdin = &summary, pipe
	require.NoError(t, export.Start())
	said, err := imp.CombinedOutput()
	require.NoError(t, err, "%s", said)
	require.NoError(t, export.Wait())
	assert.EqualValues(t, 20_000, decode[transferReport](t, summary.String()).Messages)
	assert.Equal(t, pending(t, source, "q"), pending(t, target, "q"))
}

func TestImportRefusesBadInputAndLeavesNothing(t *testing.T) {
	source, export := exportOf(t, 10)
	for want, input := range map[string]string{
		"it is empty":               "",
		"cut short":                 export[:len(export)-1],
		"fails its checksum":        strings.Replace(export, "message", "massage", 1),
		"more bytes follow its end": export + "\n",
		"not a kete export":         "hello",
	} {
		target := newDir(t)
		r := kete(t, input, "import", target)
		assert.Equal(t, exitFailure, r.status)
		assert.Contains(t, r.stderr, want)
		requireOnlyFiles(t, filepath.Dir(target))
	}
	before := fingerprint(t, source)
	assert.Contains(t, kete(t, export, "import", source).stderr, "is not empty")
	assert.Contains(t, kete(t, "", "import", newDir(t), source).stderr, "it is a directory")
	assert.Equal(t, before, fingerprint(t, source))
}

func TestAFailedExportKeepsTheEarlierFile(t *testing.T) {
	source, _ := exportOf(t, 10)
	journal := filepath.Join(source, "stores", "default", "journal", "0000000001.log")
	data, err := os.ReadFile(journal)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(journal, []byte(strings.Replace(string(data), "message", "massage", 1)), 0o600))

	file := writeFile(t, "earlier")
	before := fingerprint(t, filepath.Dir(file))
	for want, args := range map[string][]string{
		"kete verify":   {source, file},
		"not found":     {newDir(t), file},
		"never changes": {source, journal},
		"a directory":   {source, filepath.Dir(file)},
		"cannot write":  {source, filepath.Join(newDir(t), "backup")},
	} {
		r := kete(t, "", append([]string{"export", "--force"}, args...)...)
		assert.Equal(t, exitFailure, r.status)
		assert.Contains(t, r.stderr, want)
	}
	assert.Equal(t, before, fingerprint(t, filepath.Dir(file)))
}

func TestWrongUsageOfExportAndImport(t *testing.T) {
	dir := newDir(t)
	for _, args := range [][]string{
		{"export", dir, "a", "-o", "b"}, {"export", dir, ""}, {"export", dir, "--batch-size", "0"},
		{"export", dir, "--max-throughput", "150MiB/h"}, {"import", dir, "--max-throughput", "-1"}, {"import"},
	} {
		assert.Equal(t, exitUsage, kete(t, "", args...).status, args)
	}
}

// stalledStream is a peer that stops for good, upon which the user interrupts.
type stalledStream struct {
	interrupt func()
	testEnd   <-chan struct{}
}

func (s stalledStream) Write(p []byte) (int, error) { return s.Read(p) }

func (s stalledStream) Read([]byte) (int, error) {
	s.interrupt()
	<-s.testEnd
	return 0, io.ErrClosedPipe
}

func TestAnInterruptEndsAStalledTransfer(t *testing.T) {
	source, export := exportOf(t, 10)
	target := newDir(t)
	for _, args := range [][]string{{"export", source}, {"import", target}} {
		ctx, interrupt := context.WithCancel(t.Context())
		stalled := stalledStream{interrupt, t.Context().Done()}
		var stderr strings.Builder
		assert.Equal(t, exitFailure, run(ctx, args, io.MultiReader(strings.NewReader(export[:100]), stalled), stalled, &stderr))
		assert.Contains(t, stderr.String(), "kete: interrupted")
	}
	requireOnlyFiles(t, filepath.Dir(target))
}

func TestTransferBar(t *testing.T) {
	for want, p := range map[string]mstore.TransferProgress{
		"[                    ]  0%  0 B  0 B/s":                  {},
		"[#####               ] 25%  300 MiB  150 MiB/s  6s left": {Bytes: 300 << 20, TotalBytes: 1200 << 20},
		"[####################] 99%  2 KiB  1 KiB/s":              {Bytes: 2048, TotalBytes: 3000, Messages: 80, TotalMessages: 80},
	} {
		assert.Equal(t, want, strings.TrimRight(transferBar(p, 2*time.Second), " "))
	}
}
