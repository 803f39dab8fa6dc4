package main

import (
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

func verbsThatWrite(dir string) [][]string {
	return [][]string{
		{"put", dir, "q"}, {"get", dir, "q"}, {"purge", dir, "q"}, {"subscribe", dir, "t", "s"},
		{"gc", dir}, {"move", dir, "--to", "default"}, {"prepared", dir},
	}
}

func TestABadConfigurationIsRefusedBeforeAnythingIsOpened(t *testing.T) {
	dir, bad := newDir(t), writeFile(t, "[store]\nfile_sise = \"1mb\"\n")
	for path, want := range map[string]string{bad: bad + `:2: unknown key "file_sise"`, bad + "x": "cannot read " + bad + "x", "": "the path is empty"} {
		for _, args := range verbsThatWrite(dir) {
			r := kete(t, "a\n", append(args, "--config", path)...)
			assert.Equal(t, exitUsage, r.status, "%q", args)
			assert.Contains(t, r.stderr, want, "%q", args)
			require.NoDirExists(t, dir)
		}
	}
}

func TestAConfigurationsWarningsAreShownOnce(t *testing.T) {
	dir, path := newDir(t), writeFile(t, `<kahaDB indexWriteBatchSize="100"/>`)
	for _, args := range verbsThatWrite(dir) {
		r := kete(t, "a\n", append(args, "--config", path)...)
		assert.Equal(t, exitSuccess, r.status, "%q", args)
		assert.Equal(t, 1, strings.Count(r.stderr, "indexWriteBatchSize"), "%q: %s", args, r.stderr)
	}
}

func TestPutAndSubscribeFollowTheRoutes(t *testing.T) {
	dir, routes := newDir(t), writeFile(t, topicRoutes)
	succeed(t, "a\n", "put", dir, "audit", "--config", routes)
	succeed(t, "", "subscribe", dir, "prices", "s", "--config", routes)
	assert.Equal(t, map[string]string{"/audit": "audits", "prices/s": "market"}, placesOf(t, dir))
	assert.Equal(t, "a\n", succeed(t, "", "get", dir, "audit"), "found without the routes")
}

func TestOnlyTypedFlagsOverrideTheFileAndItsRoutes(t *testing.T) {
	path := writeFile(t, `
[store]
file_size = "2mb"
sync = "never"
compression = "s2"

[[route]]
queue = "a"
file_size = "4mb"
compression = "zstd"
`)
	var write writeFlags
	cmd := &cobra.Command{Run: func(*cobra.Command, []string) {}}
	addChoiceFlag(cmd, "sync", &write.store.Sync, syncModes, "")
	write.register(cmd)
	cmd.SetErr(io.Discard)
	cmd.SetArgs([]string{"--sync", "always", "--config", path, "--file-size", "1mb"})
	require.NoError(t, cmd.Execute())

	options := write.options()
	assert.Equal(t, mstore.StoreOptions{FileSize: 1 << 20, Compression: mstore.S2}, options.Store)
	assert.Equal(t, &mstore.StoreOptions{FileSize: 1 << 20, Compression: mstore.Zstd}, options.Routes[0].Options)
}
