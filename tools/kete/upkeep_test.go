package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

func TestStats(t *testing.T) {
	dir := newDir(t)
	succeed(t, numberedLines(1200), "put", dir, "orders", "--file-size", "1mb")
	succeed(t, "", "put", dir, "empty")

	stats := decode[statsReport](t, succeed(t, "", "stats", dir, "--json"))
	require.Len(t, stats.Stores, 1)
	assert.EqualValues(t, 1<<20, stats.Stores[0].FileSize, "the second put keeps the size")
	require.Len(t, stats.Queues, 2)
	assert.EqualValues(t, 1200, stats.Queues[1].Messages)

	table := succeed(t, "", "stats", dir)
	assert.Regexp(t, `(?m)^empty +\S+ +0 +0 B +-$`, table)
	assert.Regexp(t, `(?m)^orders +\S+ +1,200 +[\d.]+ KiB +\d+ \w+$`, table)
}

func TestStatsWithoutQueues(t *testing.T) {
	dir := newDir(t)
	engine, err := mstore.Open(dir, nil)
	require.NoError(t, err)
	require.NoError(t, engine.Close())
	assert.Contains(t, succeed(t, "", "stats", dir), "no queues")
	assert.Contains(t, succeed(t, "", "stats", dir, "--json"), `"queues": []`)
}

func TestPurgeEmptiesOneQueue(t *testing.T) {
	dir := newDir(t)
	succeed(t, "a\nb\n", "put", dir, "doomed")
	succeed(t, "c\n", "put", dir, "kept")
	assert.Equal(t, "purged 2 messages from doomed\n", succeed(t, "", "purge", dir, "doomed"))
	assert.JSONEq(t, `{"queue": "doomed", "messages": 0}`, succeed(t, "", "purge", dir, "doomed", "--json"))
	assert.Empty(t, pending(t, dir, "doomed"))
	assert.Equal(t, []string{"c"}, pending(t, dir, "kept"))
}

func TestGCFreesTheDiskAndKeepsWhatIsPending(t *testing.T) {
	dir := newDir(t)
	diskBytes := func() int64 {
		return decode[statsReport](t, succeed(t, "", "stats", dir, "--json")).Stores[0].DiskBytes
	}
	succeed(t, strings.Repeat(strings.Repeat("x", 1000)+"\n", 4000), "put", dir, "doomed", "--file-size", "64k")
	succeed(t, "survivor\n", "put", dir, "kept")
	before := diskBytes()
	succeed(t, "", "purge", dir, "doomed")

	assert.Contains(t, succeed(t, "", "gc", dir, "--json"), `"files_removed"`)
	assert.Less(t, diskBytes(), before/3)
	assert.Equal(t, "nothing to collect\n", succeed(t, "", "gc", dir))
	assert.Equal(t, []string{"survivor"}, pending(t, dir, "kept"))
}
