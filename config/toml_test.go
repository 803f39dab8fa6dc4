package config_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/config"
	"github.com/ketedb/kete/filter"
	"github.com/ketedb/kete/mstore"
)

func TestTOML(t *testing.T) {
	file, err := config.Load(filepath.Join("testdata", "kete.toml"))
	require.NoError(t, err)
	assert.Empty(t, file.Warnings)
	assert.Equal(t, mstore.Options{
		MemoryBudget: 128 << 20, MaxScratchBytes: 10 << 30,
		Store: mstore.StoreOptions{FileSize: 16 << 20, Compression: mstore.S2},
		Routes: []mstore.Route{
			{Rule: filter.Rule{Queue: "orders.>, größe.*", Store: "orders"}, Options: &mstore.StoreOptions{
				FileSize: 16 << 20, Compression: mstore.S2, MaxBytes: 3 << 29, ArchiveDir: absolute(t, "testdata/archive"),
			}},
			{Rule: filter.Rule{Topic: "prices.*"}, Options: &mstore.StoreOptions{
				FileSize: 16 << 20, Compression: mstore.S2, Sync: mstore.SyncPeriodic, SyncInterval: 250 * time.Millisecond, EmbedBelow: 512,
			}},
			{Rule: filter.Rule{PerDestination: true}},
		},
	}, file.Options)
}

func TestTOMLSpellings(t *testing.T) {
	want := parse(t, "[store]\nfile_size = '1mb'\n[[route]]\nqueue = 'a,b'\nsync = 'never'").Options
	for _, text := range []string{
		"[[route]]\nqueue = ['a', 'b']\nsync = ' NEVER '\n[store]\nfile_size = 1_048_576",
		"store.file_size = 0x100000\nroute = [{queue = 'a,b', sync = 'never'}]",
		"store = {'file_size' = '1 MiB'}\n[[ route ]] # note\nqueue = \"a,b\"\nsync = 'never'",
	} {
		assert.Equal(t, want, parse(t, text).Options, text)
	}
}

func TestRouteCanUndoWhatStoreSets(t *testing.T) {
	file := parse(t, `store = {sync = "never", max_bytes = "1g", archive_dir = "a", compression = "zstd"}
		route = [{queue = "a", sync = "always", max_bytes = 0, archive_dir = "", compression = "none"}]`)
	assert.Equal(t, &mstore.StoreOptions{}, file.Options.Routes[0].Options)
}

func TestRoutesToOneStoreShareItsSettings(t *testing.T) {
	file := parse(t, `route = [{queue = "a", store = "s"}, {queue = "b", store = "s", sync = "never"}, {queue = "c"}]`)
	assert.Equal(t, mstore.SyncNever, file.Options.Routes[0].Options.Sync)
	assert.Nil(t, file.Options.Routes[2].Options)
}

func TestTOMLWarnings(t *testing.T) {
	assert.Equal(t, []string{"conf:1: the file sets nothing, so the defaults apply"}, parse(t, "# empty").Warnings)
	const interval = "[store]\nsync_interval = '2 s'\n"
	assert.Equal(t, []string{`conf:2: sync_interval has no effect without sync = "periodic"`}, parse(t, interval).Warnings)
	assert.Empty(t, parse(t, interval+"[[route]]\nsync = 'periodic'").Warnings)
}

func TestBadTOML(t *testing.T) {
	assertRefused(t, []refusal{
		{"[store]\nfile_sise = 1", 2, "did you mean file_size?"},
		{"[[route]]\nperDestination = true", 2, "did you mean per_destination?"},
		{"\n[[routes]]", 2, "did you mean route?"},
		{"[store]\ncolour = 1", 2, "expected one of file_size, sync"},
		{"[store]\nmemory_budget = '1g'", 2, "top of the file"},
		{"sync = 'never'", 1, "belongs under [store]"},
		{"[store]\nqueue = 'a'", 2, "belongs under [[route]]"},
		{"[[route]]\n[route.store]\nsync = 'never'", 2, "directly in the table"},
		{"\n[route]\nqueue = 'a'", 2, "double brackets"},
		{"route = [1]", 1, "double brackets"},
		{"[[store]]", 1, "written [store]"},
		{"[store]\nsync = 'never'\nsync = 'always'", 3, "already"},
		{"[store]\n[store]", 2, "already"},
		{"[store]\nfile_size = 32mb # big", 2, `file_size = "32mb"`},
		{"[[route]]\nper_destination = True", 2, "per_destination = true"},
		{"[store]\nsync = “never”", 2, "curly quotes"},
		{"[store]\nsync = \"never”\n", 2, "curly quotes"},
		{"[store]\nsync\u00a0= 'never'", 2, "no-break space"},
		{"[store]\narchive_dir = \"C:\\data\"", 2, "single quotes"},
		{"[store]\narchive_dir = \"C:\\temp\"", 2, "single quotes"},
		{"[store]\nfile_size = true", 2, "expected a size"},
		{"[store]\nfile_size = 1.5", 2, "found the number 1.5"},
		{"[store]\nfile_size = 32", 2, "between 64 KiB and 1 GiB"},
		{"[[route]]\n\nfile_size = '2gb'", 3, "between 64 KiB and 1 GiB"},
		{"[store]\nfile_size = '1,5 mb'", 2, "file_size"},
		{"[store]\nmax_bytes = -1", 2, "negative"},
		{"[store]\nembed_below = '4gb'", 2, "64 KiB"},
		{"memory_budget = 64", 1, "below 1 MiB"},
		{"memory_budget = '64pb'", 1, "is the unit wrong?"},
		{"[store]\nsync = 'periodc'", 2, "did you mean periodic?"},
		{"[store]\nsync = false", 2, `expected "always"`},
		{"[store]\ncompression = 'gzip'", 2, "none, s2, zstd"},
		{"[store]\nsync_interval = 250", 2, "with its unit"},
		{"[store]\nsync_interval = '0s'", 2, "not above zero"},
		{"[[route]]\nper_destination = 'true'", 2, "without quotes"},
		{"[[route]]\nqueue = ''", 2, "pattern is empty"},
		{"[[route]]\nqueue = []", 2, "pattern is empty"},
		{"[[route]]\ntopic = 'a,tpic://b'", 2, "unknown scheme"},
		{"[[route]]\nstore = 'Orders'", 2, "lower-case"},
		{"\n[[route]]\nstore = 'a'\nper_destination = true", 2, "cannot also name"},
		{"[[route]]\nqueue = 'a,b'\n[[route]]\n[[route]]\nqueue = 'b, a'", 4, "duplicate of the one on line 1"},
		{"route = [\n{},\n{per_destination = true}]", 3, "duplicate of the one on line 2"},
		{"[[route]]\nsync = 'never'\n[[route]]\nqueue = 'b'\nstore = 'default'\nsync = 'always'", 3, "route on line 1"},
	})
}
