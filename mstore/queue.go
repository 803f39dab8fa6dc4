package mstore

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/ketedb/kete/internal/command"
	"github.com/ketedb/kete/internal/store"
	"github.com/ketedb/kete/internal/wire"
)

// QueueOptions are fixed when a queue is declared.
type QueueOptions struct {
	// Attributes are the broker's own, such as a selector or a client id. They
	// may take 1 MiB.
	Attributes map[string]string
}

// Queue is an ordered set of pending messages. Once it is deleted its methods
// fail with ErrNotFound, even if the name is declared again.
type Queue struct {
	engine   *Engine
	name     string
	queue    *store.Queue
	declared store.Ticket
}

// DeclareQueue returns the queue of a name, and makes it if there is none. If
// there is one with other options it fails with ErrConflict.
func (e *Engine) DeclareQueue(name string, opts *QueueOptions) (*Queue, error) {
	d, err := cmp.Or(opts, &QueueOptions{}).definition(name)
	if err != nil {
		return nil, err
	}
	q, err := e.declareQueue(d)
	if err == nil {
		err = q.declared.Wait()
	}
	if err != nil {
		return nil, err
	}
	return q, nil
}

func (o *QueueOptions) definition(name string) (*command.Definition, error) {
	if err := cmp.Or(CheckName(name), checkAttributes(o.Attributes)); err != nil {
		return nil, err
	}
	return &command.Definition{Name: name, Attributes: maps.Clone(o.Attributes)}, nil
}

func checkAttributes(attributes map[string]string) error {
	if size := len(wire.AppendMap(nil, attributes)); size > MaxHeaderBytes {
		return fmt.Errorf("%w: the attributes have %d bytes, the limit is %d", ErrTooLarge, size, MaxHeaderBytes)
	}
	return nil
}

func (e *Engine) declareQueue(d *command.Definition) (*Queue, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, errEngineClosed
	}
	if q := e.queues[d.Name]; q != nil {
		if !q.queue.Definition().SameOptions(d) {
			return nil, fmt.Errorf("%w: queue %q was declared with other options", ErrConflict, d.Name)
		}
		return q, nil
	}
	made, ticket, err := e.store.Declare(d)
	if err != nil {
		return nil, err
	}
	q := &Queue{engine: e, name: d.Name, queue: made, declared: ticket}
	e.queues[d.Name] = q
	return q, nil
}

// Queue returns the queue of a name, or ErrNotFound.
func (e *Engine) Queue(name string) (*Queue, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.closed {
		return nil, errEngineClosed
	}
	if q := e.queues[name]; q != nil {
		return q, nil
	}
	return nil, fmt.Errorf("queue %q: %w", name, ErrNotFound)
}

// Queues returns all queues, by name.
func (e *Engine) Queues() []*Queue {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.SortedFunc(maps.Values(e.queues), func(a, b *Queue) int { return strings.Compare(a.name, b.name) })
}

// Name returns the name that the queue was declared with.
func (q *Queue) Name() string { return q.name }

// Options returns the options that the queue was declared with.
func (q *Queue) Options() QueueOptions {
	return QueueOptions{Attributes: maps.Clone(q.queue.Definition().Attributes)}
}

// Len counts the pending messages, with those that are out to cursors and
// those whose confirmation is under way.
func (q *Queue) Len() int64 { return q.queue.Len() }

// Publish stores a message and returns once it is confirmed. Concurrent calls
// share a sync. ctx bounds only the wait to be admitted.
func (q *Queue) Publish(ctx context.Context, m Message) (ID, error) {
	b := q.engine.borrowBatch()
	defer b.recycle()
	b.Publish(m, q)
	ticket, err := b.submit(ctx)
	if err == nil {
		err = ticket.Wait()
	}
	if err != nil {
		return 0, err
	}
	return ID(b.part.Placed[0].ID), nil
}

// Ack removes messages, whichever cursor holds them, and ignores ids that are
// not pending. It does not wait for the disk: the record follows within 100 ms,
// and a crash before that delivers the messages again. For a confirmed ack,
// use a Batch or Engine.Sync. While acks in random order outrun compaction, a
// call takes effect at once and then waits for a step of it.
func (q *Queue) Ack(ids ...ID) error { return q.queue.Ack(rawIDs(ids)) }

// Get reads a pending message without claiming it.
func (q *Queue) Get(id ID) (Delivery, error) {
	var d store.Delivery
	if err := q.queue.Get(uint64(id), &d); err != nil {
		return Delivery{}, q.readError(err)
	}
	return deliveryOf(&d), nil
}

// Browse yields what is pending now, in order, and claims nothing. It skips
// what is acknowledged meanwhile. It goes on after a DamageError, and ends
// after any other error.
func (q *Queue) Browse() iter.Seq2[Delivery, error] {
	return func(yield func(Delivery, error) bool) {
		for d, err := range q.queue.Browse() {
			var delivery Delivery
			if err == nil {
				delivery = deliveryOf(d)
			}
			if !yield(delivery, q.readError(err)) {
				return
			}
		}
	}
}

// Purge removes all pending messages, also those out to cursors, and returns
// how many there were. It writes one small record, however many.
func (q *Queue) Purge(ctx context.Context) (int64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	n, ticket, err := q.queue.Purge()
	if err != nil {
		return 0, err
	}
	return n, ticket.Wait()
}

// Delete removes the queue and its messages.
func (q *Queue) Delete(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	e := q.engine
	e.mu.Lock()
	ticket, err := q.queue.Delete()
	if err == nil {
		delete(e.queues, q.name)
	}
	e.mu.Unlock()
	if err != nil {
		return err
	}
	return ticket.Wait()
}
