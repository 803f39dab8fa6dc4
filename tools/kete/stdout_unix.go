//go:build unix

package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// looksClosed reports whether file may be the /dev/null that Go's runtime opens
// in place of a closed stream. That one is read-write; a shell's is write-only.
func looksClosed(file *os.File) bool {
	info, err := file.Stat()
	null, nullErr := os.Stat(os.DevNull)
	if err != nil || nullErr != nil || !os.SameFile(info, null) {
		return false
	}
	flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	return err != nil || flags&unix.O_ACCMODE == unix.O_RDWR
}
