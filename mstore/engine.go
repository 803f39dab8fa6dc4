// Package mstore is the persistence engine that a message broker links in.
//
// Open a directory, declare queues, publish to them, and consume them through
// cursors. A publish returns once the message is on the disk; the message
// stays until it is acknowledged, and its space is then freed in the
// background. Everything but a Batch is safe for concurrent use.
package mstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/ketedb/kete/gc"
	"github.com/ketedb/kete/internal/layout"
	"github.com/ketedb/kete/internal/store"
	"github.com/ketedb/kete/internal/vfs"
)

// Engine is an open directory.
type Engine struct {
	dir     string
	options Options
	env     *store.Env
	lock    io.Closer
	store   *store.Store

	// mu guards the names. It comes before a store's lock, and is not held
	// while waiting for a sync.
	mu     sync.RWMutex
	closed bool
	queues map[string]*Queue
}

const defaultStore = "default"

// Open opens the directory dir, or makes it, and recovers from any crash. It
// fails at once with ErrLocked if dir is open elsewhere.
func Open(dir string, opts *Options) (*Engine, error) { return open(dir, opts, vfs.OS{}, false) }

// open lets tests choose the file system, and do the background work by hand.
func open(dir string, opts *Options, fsys vfs.FS, manual bool) (*Engine, error) {
	e := &Engine{dir: dir, options: *cmp.Or(opts, &Options{}), queues: map[string]*Queue{}}
	if err := e.options.Validate(); err != nil {
		return nil, err
	}
	var err error
	if e.lock, err = lockDirectory(fsys, dir, &e.options); err != nil {
		return nil, err
	}
	e.env = store.NewEnv(fsys, dir, cmp.Or(e.options.MemoryBudget, defaultMemoryBudget), cmp.Or(e.options.Logger, slog.Default()))
	e.env.ReadOnly, e.env.Manual = e.options.ReadOnly, manual
	if err := e.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", dir, err), e.lock.Close())
	}
	return e, nil
}

func (e *Engine) load() error {
	fsys, options := e.env.FS, e.options.Store.internal()
	path := filepath.Join(layout.Stores(e.dir), defaultStore)
	_, err := fsys.Stat(path)
	if errors.Is(err, fs.ErrNotExist) && !e.options.ReadOnly {
		err = store.Create(e.env, path, options)
	}
	if err == nil && !e.options.ReadOnly {
		err = syncFolders(fsys, e.dir)
	}
	if err != nil {
		return err
	}
	if e.store, err = store.Open(e.env, path, options); err != nil {
		return err
	}
	for _, q := range e.store.Queues() {
		name := q.Definition().Name
		e.queues[name] = &Queue{engine: e, name: name, queue: q}
	}
	return nil
}

var errEngineClosed = fmt.Errorf("the engine is %w", ErrClosed)

// Sync returns once all that was admitted so far is on the disk, acks too, in
// every SyncMode.
func (e *Engine) Sync(ctx context.Context) error {
	ticket, err := e.store.Sync(ctx)
	if err != nil {
		return err
	}
	return await(ctx, ticket)
}

// await is Ticket.Wait under a context.
func await(ctx context.Context, ticket store.Ticket) error {
	if ctx.Done() != nil {
		ticket.Start()
		select {
		case <-ticket.Done():
		default:
			select {
			case <-ticket.Done():
			case <-ctx.Done():
				return fmt.Errorf("%w: %w", ErrIndeterminate, ctx.Err())
			}
		}
	}
	return ticket.Wait()
}

// Collect frees disk space now, until nothing is left to do. The engine does
// the same in the background, so a broker need not call it.
func (e *Engine) Collect(ctx context.Context) (gc.Report, error) { return e.store.Collect(ctx) }

// Close makes all that was admitted durable, releases what cursors hold, and
// unlocks the directory. Later calls fail with ErrClosed.
func (e *Engine) Close() error {
	e.mu.Lock()
	closed := e.closed
	e.closed = true
	e.mu.Unlock()
	if closed {
		return errEngineClosed
	}
	return errors.Join(e.store.Close(), e.lock.Close())
}
