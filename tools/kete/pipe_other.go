//go:build !linux

package main

import (
	"os"
	"time"
)

// unreadBytes cannot see into a pipe here, so what was written counts as read.
func unreadBytes(*os.File) (int64, error) { return 0, nil }

// awaitHangUp is never reached, since nothing is ever unread.
func awaitHangUp(*os.File, time.Duration) (gone bool, err error) { return false, nil }
