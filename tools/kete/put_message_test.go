package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

func TestPutKeepsHeadersAsTyped(t *testing.T) {
	dir := newDir(t)
	succeed(t, "a\nb\n", "put", dir, "q", "--header", "z=1,2", "--header", `a="x=y"`, "--header", "z=", "--header", " k = \xff")
	all := deliveries(t, dir, address{Queue: "q"})
	require.Len(t, all, 2)
	for _, d := range all {
		assert.Equal(t, []mstore.Header{{Key: "z", Value: "1,2"}, {Key: "a", Value: `"x=y"`}, {Key: "z"}, {Key: " k ", Value: " \xff"}}, d.Headers)
		assert.Zero(t, d.Expires)
	}
}

func TestLargeHeadersMakeSmallerBatches(t *testing.T) {
	dir := newDir(t)
	succeed(t, numberedLines(7), "put", dir, "q", "--header", "k="+strings.Repeat("v", maxChunkBytes/3))
	assert.Equal(t, numberedLines(7), succeed(t, "", "get", dir, "q"))
}

func TestTTLCountsFromThePut(t *testing.T) {
	dir, before := newDir(t), time.Now()
	succeed(t, "a\n", "put", dir, "q", "--ttl", "1h30m")
	after := time.Now()
	assert.WithinRange(t, deliveries(t, dir, address{Queue: "q"})[0].Expires.Add(-90*time.Minute), before, after)
}

func TestAQueueCreatedWithAPriorityIsPrioritized(t *testing.T) {
	dir := newDir(t)
	succeed(t, "low\n", "put", dir, "q", "--priority", "0")
	succeed(t, "plain\n", "put", dir, "q")
	succeed(t, "high\n", "put", dir, "q", "--priority", "255")
	assert.Equal(t, "high\nlow\nplain\n", succeed(t, "", "get", dir, "q"))
}

func TestAPriorityWithoutEffectIsStoredWithAWarning(t *testing.T) {
	dir := newDir(t)
	succeed(t, "first\n", "put", dir, "q")
	r := kete(t, "second\n", "put", dir, "q", "--priority", "9")
	assert.Equal(t, exitSuccess, r.status)
	assert.Contains(t, r.stderr, "the order is unaffected")
	assert.EqualValues(t, 9, deliveries(t, dir, address{Queue: "q"})[1].Priority)

	succeed(t, "", "subscribe", dir, "t", "sorted", "--prioritized")
	succeed(t, "a\n", "put", dir, "t", "--topic", "--priority", "1")
	succeed(t, "", "subscribe", dir, "t", "plain")
	assert.Contains(t, kete(t, "b\n", "put", dir, "t", "--topic", "--priority", "2").stderr, `subscription "plain" of topic "t" is not prioritized`)
	assert.Equal(t, "b\na\n", succeed(t, "", "get", dir, "sorted", "--topic", "t"))
}
