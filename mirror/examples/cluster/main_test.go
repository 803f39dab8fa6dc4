package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheClusterCarriesOn(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.TempDir(), &out))
	require.Contains(t, out.String(), `received "sent before the failover", redelivered: true`)
	require.Contains(t, out.String(), `received "sent after it"`)
}
