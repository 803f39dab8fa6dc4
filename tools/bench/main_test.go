package main

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/tools/bench/report"
)

func TestMain(m *testing.M) {
	if _, isChild := os.LookupEnv(requestVariable); isChild {
		main()
	}
	m.Run()
}

// smoke runs a tiny round, and checks that each store has a figure where it should.
func smoke(t *testing.T, args ...string) {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	out := t.TempDir()
	s, err := parseFlags(append(args, "-rounds=1", "-duration=1ms", "-scale=0.0001", "-out", out), io.Discard)
	require.NoError(t, err)
	var table, progress strings.Builder
	require.NoError(t, run(t.Context(), s, &table, &progress), &progress)
	assert.NotContains(t, table.String(), out)

	results, err := report.Load(filepath.Join(out, report.BaseName+".json"))
	require.NoError(t, err)
	for i, w := range s.workloads {
		for _, store := range s.stores {
			assert.Equal(t, w.runsOn(store), len(results.Rows[i].Samples[store]) == 1, "%s on %s", w.Name, store)
		}
	}
	left, err := os.ReadDir(out)
	require.NoError(t, err)
	assert.Len(t, left, 3)
}

func TestEachGoStoreGivesItsMessagesBack(t *testing.T) {
	smoke(t, "-workloads=bulk-128,steady,drain,recover", "-stores=kete,bare,bare-fresh,pebble,bbolt,badger,jetstream")
}

func TestKetesOwnWorkloadsAreProfiled(t *testing.T) {
	workloads, profiles := "-workloads=rebuild,json-s2,cross-store", t.TempDir()
	if runtime.GOOS == "linux" {
		workloads += ",drain-cold"
	}
	smoke(t, workloads, "-stores=kete", "-cpuprofile", profiles)
	assert.FileExists(t, filepath.Join(profiles, "json-none-1.prof"))
}

func TestBadFlagsAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"-workloads=drian":               `there is no "drian"`,
		"-stores=":                       `there is no ""`,
		"-rounds=0":                      "above zero",
		"-scale=NaN":                     "above zero",
		"-workloads=large -stores=bbolt": "none of these",
		"drain":                          "unexpected argument",
	} {
		var stderr strings.Builder
		_, err := parseFlags(strings.Fields(args), &stderr)
		assert.Error(t, err, args)
		assert.Contains(t, stderr.String(), want, args)
	}
}
