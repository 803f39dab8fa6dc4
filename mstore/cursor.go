package mstore

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/ketedb/kete/internal/store"
)

// Cursor is a consumer. A message is out to one cursor at a time, until it is
// acknowledged or given back. Holding it takes no memory for its body.
type Cursor struct {
	of     *destination
	cursor atomic.Pointer[store.Cursor] // nil if the queue was gone already
}

// Cursor returns a new consumer of the queue. Close it when done.
func (q *Queue) Cursor() *Cursor {
	c := &Cursor{of: q.d}
	if at := q.d.at.Load(); at.err == nil {
		c.cursor.Store(at.queue.Cursor())
	}
	return c
}

// use calls op, and again if the queue was moving to another store.
func (c *Cursor) use(op func(*store.Cursor) error) error {
	for {
		cursor := c.cursor.Load()
		if cursor == nil {
			return c.of.at.Load().err
		}
		if err := op(cursor); !errors.Is(err, store.ErrMoved) {
			return c.of.readError(err)
		}
		c.of.engine.awaitMove()
		if err := c.of.at.Load().err; err != nil {
			return err
		}
		c.cursor.CompareAndSwap(cursor, cursor.Heir())
	}
}

// claim is use for what only a mirror's leader may do.
func (c *Cursor) claim(op func(*store.Cursor) error) error {
	err := c.of.engine.leading()
	if err == nil {
		if err = c.use(op); err != nil {
			err = cmp.Or(c.of.engine.leading(), err)
		}
	}
	return err
}

// Next claims the first message that is confirmed and not out to a cursor,
// and waits if there is none. After a DamageError the cursor holds the damaged
// message, and the next call goes on behind it.
func (c *Cursor) Next(ctx context.Context) (Delivery, error) {
	var d store.Delivery
	if err := c.claim(func(cursor *store.Cursor) error { return cursor.Next(ctx, &d) }); err != nil {
		return Delivery{}, err
	}
	return deliveryOf(&d), nil
}

// TryNext is Next, but reports false instead of waiting.
func (c *Cursor) TryNext() (Delivery, bool, error) {
	var d store.Delivery
	var ok bool
	err := c.claim(func(cursor *store.Cursor) (err error) {
		ok, err = cursor.TryNext(&d)
		return err
	})
	if !ok {
		return Delivery{}, false, err
	}
	return deliveryOf(&d), true, nil
}

// Requeue puts messages back in their place and adds one to their Requeues,
// which reaches the disk as an ack does. It ignores ids that are no longer
// pending. One that this cursor does not hold fails the call with ErrConflict.
func (c *Cursor) Requeue(ids ...ID) error {
	if p := c.of.engine.proposer; p != nil && !c.of.definition.Transient {
		return p.requeue(c, rawIDs(ids))
	}
	return c.use(func(cursor *store.Cursor) error { return cursor.Requeue(rawIDs(ids)) })
}

// Release is Requeue without the counting.
func (c *Cursor) Release(ids ...ID) error {
	return c.use(func(cursor *store.Cursor) error { return cursor.Release(rawIDs(ids)) })
}

// Close releases all that the cursor holds, and ends a Next that waits with
// ErrClosed. Closing again does nothing.
func (c *Cursor) Close() error {
	_ = c.use((*store.Cursor).Close) // a queue that is gone has nothing to take back
	return nil
}
