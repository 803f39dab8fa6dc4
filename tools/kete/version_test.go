package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestVersionNamesTheReleaseAndTheFormat(t *testing.T) {
	assert.Regexp(t, `^kete v\d+\.\d+\.\d+, format version 1\n`, succeed(t, "", "version"))
	assert.Equal(t, 1, decode[versionReport](t, succeed(t, "", "version", "--json")).Format)
}
