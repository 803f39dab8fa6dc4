package main

import (
	"context"
	"io"
	"os"
	"slices"
	"time"

	"github.com/ketedb/kete/mstore"
)

const (
	streamFlushBytes = 64 << 10
	fileFlushBytes   = 4 << 20 // larger, because each flush is a sync
	maxFlushMessages = 1 << 16

	// interruptGrace is how long a write may go on after an interrupt.
	interruptGrace = time.Second
)

// outputError is a failure of the output rather than of the store.
type outputError struct{ error }

func (e outputError) Unwrap() error { return e.error }

// bodyWriter buffers bodies, and acknowledges a message only when its last byte has left.
type bodyWriter struct {
	out        io.Writer
	file       *os.File   // out, if it must be synced before an ack
	pipe       *pipeAcker // set if out is a pipe, whose reader must take a message before its ack
	format     messageFormat
	flushBytes int
	ack        func(...mstore.ID) error // nil acknowledges nothing

	buffer  []byte
	ids     []mstore.ID
	ends    []int // where each of ids ends in buffer
	written tally
	broken  bool // a write has failed
}

func newBodyWriter(out io.Writer, format messageFormat, ack func(...mstore.ID) error) *bodyWriter {
	w := &bodyWriter{out: out, format: format, flushBytes: streamFlushBytes, ack: ack}
	// Otherwise a power cut could keep the ack and lose the only other copy.
	if file, ok := out.(*os.File); ok && ack != nil {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			w.file, w.flushBytes = file, fileFlushBytes
		} else if isPipe(file) {
			w.pipe = &pipeAcker{pipe: file, ack: ack}
		}
	}
	return w
}

func (w *bodyWriter) add(ctx context.Context, delivery mstore.Delivery) error {
	w.buffer = w.format(w.buffer, delivery)
	w.ids = append(w.ids, delivery.ID)
	w.ends = append(w.ends, len(w.buffer))
	if len(w.buffer) < w.flushBytes && len(w.ids) < maxFlushMessages {
		return nil
	}
	return w.flush(ctx)
}

// flush empties the buffer also when it fails: what was not written stays in the queue.
func (w *bodyWriter) flush(ctx context.Context) error {
	buffer, ids, ends := w.buffer, w.ids, w.ends
	if len(ids) == 0 {
		return nil
	}
	w.buffer, w.ids, w.ends = buffer[:0], ids[:0], ends[:0]

	bytesOut, writeErr := writeUnlessStuck(ctx, w.out, buffer)
	if writeErr != nil {
		writeErr, w.broken = outputError{writeErr}, true
		if bytesOut == 0 && w.pipe == nil {
			return writeErr
		}
	}
	if w.file != nil {
		if err := w.file.Sync(); err != nil {
			return joinErrors(writeErr, outputError{err})
		}
	}
	complete, _ := slices.BinarySearch(ends, bytesOut+1)
	w.written.add(complete, bytesOut)
	if w.pipe != nil {
		return joinErrors(writeErr, w.pipe.wrote(bytesOut, ids[:complete], ends[:complete]))
	}
	if w.ack == nil || complete == 0 {
		return writeErr
	}
	return joinErrors(writeErr, w.ack(ids[:complete]...))
}

// finish flushes, and waits for a pipe's reader to take the rest.
func (w *bodyWriter) finish(ctx context.Context) error {
	if err := w.flush(ctx); err != nil || w.pipe == nil || w.broken {
		return err
	}
	return w.pipe.drain(ctx)
}

// writeUnlessStuck gives up on a reader that has stalled, once ctx has ended.
// The write is left behind with data, and counts as not having happened.
func writeUnlessStuck(ctx context.Context, out io.Writer, data []byte) (int, error) {
	var written int
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		written, err = out.Write(data)
	}()
	select {
	case <-done:
		return written, err
	case <-ctx.Done():
	}
	select {
	case <-done:
		return written, err
	case <-time.After(interruptGrace):
		return 0, errInterrupted
	}
}
