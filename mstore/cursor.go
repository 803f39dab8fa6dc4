package mstore

import (
	"context"

	"github.com/ketedb/kete/internal/store"
)

// Cursor is a consumer. A message is out to one cursor at a time, until it is
// acknowledged or given back. Holding it takes no memory for its body.
type Cursor struct {
	queue  *Queue
	cursor *store.Cursor
}

// Cursor returns a new consumer of the queue. Close it when done.
func (q *Queue) Cursor() *Cursor { return &Cursor{queue: q, cursor: q.queue.Cursor()} }

// Next claims the first message that is confirmed and not out to a cursor,
// and waits if there is none. After a DamageError the cursor holds the damaged
// message, and the next call goes on behind it.
func (c *Cursor) Next(ctx context.Context) (Delivery, error) {
	var d store.Delivery
	if err := c.cursor.Next(ctx, &d); err != nil {
		return Delivery{}, c.queue.readError(err)
	}
	return deliveryOf(&d), nil
}

// TryNext is Next, but reports false instead of waiting.
func (c *Cursor) TryNext() (Delivery, bool, error) {
	var d store.Delivery
	if ok, err := c.cursor.TryNext(&d); !ok {
		return Delivery{}, false, c.queue.readError(err)
	}
	return deliveryOf(&d), true, nil
}

// Requeue puts messages back in their place and adds one to their Requeues,
// which reaches the disk as an ack does. It ignores ids that are no longer
// pending. One that this cursor does not hold fails the call with ErrConflict.
func (c *Cursor) Requeue(ids ...ID) error { return c.cursor.Requeue(rawIDs(ids)) }

// Release is Requeue without the counting.
func (c *Cursor) Release(ids ...ID) error { return c.cursor.Release(rawIDs(ids)) }

// Close releases all that the cursor holds, and ends a Next that waits with
// ErrClosed. Closing again does nothing.
func (c *Cursor) Close() error { return c.cursor.Close() }
