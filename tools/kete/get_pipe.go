package main

import (
	"context"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/ketedb/kete/mstore"
)

// No event tells a writer that its pipe is empty, so drain looks at growing intervals.
const (
	minDrainPause = 50 * time.Microsecond
	maxDrainPause = 20 * time.Millisecond
)

// pipeAcker holds back the acks of messages that are still in a pipe, which
// discards them if its reader exits.
type pipeAcker struct {
	pipe *os.File
	ack  func(...mstore.ID) error

	sent int64 // bytes written to the pipe
	ids  []mstore.ID
	ends []int64 // where each of ids ends in the bytes sent
}

// wrote notes a write of so many bytes, in which each of ids ends at one of ends.
func (p *pipeAcker) wrote(bytes int, ids []mstore.ID, ends []int) error {
	p.ids = append(p.ids, ids...)
	for _, end := range ends {
		p.ends = append(p.ends, p.sent+int64(end))
	}
	p.sent += int64(bytes)
	return p.ackTaken()
}

// ackTaken acknowledges the messages that the reader has taken whole. Bytes of
// other writers in the pipe can only make it acknowledge fewer.
func (p *pipeAcker) ackTaken() error {
	unread, err := unreadBytes(p.pipe)
	if err != nil {
		return outputError{err}
	}
	taken, _ := slices.BinarySearch(p.ends, p.sent-unread+1)
	if taken == 0 {
		return nil
	}
	err = p.ack(p.ids[:taken]...)
	p.ids, p.ends = slices.Delete(p.ids, 0, taken), slices.Delete(p.ends, 0, taken)
	return err
}

// drain waits until the reader has taken every message, has gone, or has let
// interruptGrace pass since ctx ended.
func (p *pipeAcker) drain(ctx context.Context) error {
	var giveUp time.Time
	for pause := minDrainPause; len(p.ids) > 0; pause = min(2*pause, maxDrainPause) {
		// In this order, so that a reader's last read counts.
		gone, err := awaitHangUp(p.pipe, pause)
		if err != nil {
			return outputError{err}
		}
		if err := p.ackTaken(); err != nil || len(p.ids) == 0 {
			return err
		}
		switch {
		case gone:
			return outputError{&os.PathError{Op: "write", Path: p.pipe.Name(), Err: syscall.EPIPE}}
		case ctx.Err() == nil:
		case giveUp.IsZero():
			giveUp = time.Now().Add(interruptGrace)
		case time.Now().After(giveUp):
			return outputError{errInterrupted}
		}
	}
	return nil
}
