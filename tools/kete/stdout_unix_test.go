//go:build unix

package main

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func runRedirected(t *testing.T, redirection string, args ...string) result {
	process := keteProcess(t, args...)
	shell := exec.CommandContext(t.Context(), "sh", append([]string{"-c", `exec "$0" "$@" ` + redirection}, process.Args...)...)
	shell.Env = process.Env
	stderr, err := shell.CombinedOutput()
	require.NotNil(t, shell.ProcessState, err)
	return result{status: shell.ProcessState.ExitCode(), stderr: string(stderr)}
}

func TestGetDiscardsMessagesOnlyWhenPlainlyAsked(t *testing.T) {
	dir := newDir(t)
	succeed(t, "a\nb\n", "put", dir, "q")
	for _, redirection := range []string{">&-", "1<>/dev/null"} {
		r := runRedirected(t, redirection, "get", dir, "q")
		assert.Equal(t, exitFailure, r.status, redirection)
		assert.Contains(t, r.stderr, "kete purge", redirection)
		assert.Contains(t, r.stderr, ">/dev/null", redirection)
		assert.Equal(t, result{}, runRedirected(t, redirection, "get", dir, "q", "--peek"), redirection)
		require.Equal(t, []string{"a", "b"}, pending(t, dir, "q"), redirection)
	}
	assert.Equal(t, result{}, runRedirected(t, ">/dev/null", "get", dir, "q"))
	assert.Empty(t, pending(t, dir, "q"))
}
