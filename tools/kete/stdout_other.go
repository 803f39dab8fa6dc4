//go:build !unix

package main

import "os"

// looksClosed has nothing to find here: a write to a closed stream fails.
func looksClosed(*os.File) bool { return false }
