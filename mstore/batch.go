package mstore

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/ketedb/kete/internal/envelope"
	"github.com/ketedb/kete/internal/store"
	"github.com/ketedb/kete/journal"
)

// Destination is where a message can be published: a *Queue.
type Destination interface {
	addTo(b *Batch) error
}

// Batch is a set of publishes and acks that happen together or not at all. A
// mistake in building it is reported by Commit or Submit. Both leave it empty,
// whatever their result, and ready for reuse. It is not safe for concurrent use.
type Batch struct {
	engine  *Engine
	err     error
	size    int64 // against MaxBatchBytes
	part    store.Batch
	targets []*store.Queue
	bodies  arena
}

// NewBatch returns an empty batch.
func (e *Engine) NewBatch() *Batch { return &Batch{engine: e} }

// What a message and a target cost in the journal, at most, beside the envelope.
const (
	messageOverhead = 48
	targetOverhead  = 12
)

// Publish adds a message for one or more destinations. A queue that is named
// twice gets it once.
func (b *Batch) Publish(m Message, to ...Destination) {
	if b.err == nil {
		b.err = b.publish(&m, to)
	}
}

func (b *Batch) publish(m *Message, to []Destination) error {
	content := m.envelope()
	if err := envelope.Check(&content); err != nil {
		return err
	}
	if len(to) == 0 {
		return fmt.Errorf("%w: a message has no destination", ErrInvalid)
	}
	first := len(b.targets)
	for _, d := range to {
		if d == nil {
			return errNoDestination
		}
		if err := d.addTo(b); err != nil {
			return err
		}
	}
	size := len(m.Body)
	for _, h := range m.Headers {
		size += len(h.Key) + len(h.Value) + 2
	}
	overhead := messageOverhead + targetOverhead*len(to)
	if err := b.grow(size + overhead); err != nil {
		return err
	}
	body := b.bodies.keep(envelope.Append(b.bodies.room(size+messageOverhead), &content, envelope.Compression(b.engine.options.Store.Compression)))
	b.part.Bytes += int64(len(body) + overhead)
	b.part.Publishes = append(b.part.Publishes, store.Publish{
		Targets: slices.Clip(b.targets[first:]), Body: journal.NewBody(body), Priority: m.Priority, Expires: expiryNanos(m.Expires),
	})
	return nil
}

var errNoDestination = fmt.Errorf("%w: a destination is nil", ErrInvalid)

func (q *Queue) addTo(b *Batch) error {
	if err := q.belongsTo(b.engine); err != nil {
		return err
	}
	b.targets = append(b.targets, q.queue)
	return nil
}

func (q *Queue) belongsTo(e *Engine) error {
	switch {
	case q == nil:
		return errNoDestination
	case q.engine != e:
		return fmt.Errorf("%w: queue %q is of another engine", ErrInvalid, q.name)
	}
	return nil
}

func (b *Batch) grow(n int) error {
	if b.size += int64(n); b.size > MaxBatchBytes {
		return fmt.Errorf("%w: the batch has %d bytes, the limit is %d (512 MiB)", ErrTooLarge, b.size, MaxBatchBytes)
	}
	return nil
}

// Ack adds acknowledgements. If one of the ids is not pending when the batch
// is committed, the whole batch fails with ErrConflict.
func (b *Batch) Ack(q *Queue, ids ...ID) {
	if b.err == nil {
		b.err = q.belongsTo(b.engine)
	}
	if b.err == nil {
		b.err = b.grow(targetOverhead * len(ids))
	}
	if b.err != nil {
		return
	}
	if n := len(b.part.Acks); n > 0 && b.part.Acks[n-1].Queue == q.queue {
		b.part.Acks[n-1].IDs = append(b.part.Acks[n-1].IDs, rawIDs(ids)...)
	} else {
		b.part.Acks = append(b.part.Acks, store.Ack{Queue: q.queue, IDs: rawIDs(ids)})
	}
}

// Commit applies the batch and returns once it is confirmed. ctx bounds only
// the wait to be admitted.
func (b *Batch) Commit(ctx context.Context) error {
	defer b.reset()
	ticket, err := b.submit(ctx)
	if err != nil {
		return err
	}
	return ticket.Wait()
}

// Submit is Commit without the wait: it returns once the batch is admitted,
// and blocks only while the disk is behind. Batches are applied in the order
// in which they were admitted.
func (b *Batch) Submit(ctx context.Context) (*Receipt, error) {
	defer b.reset()
	ticket, err := b.submit(ctx)
	if err != nil {
		return nil, err
	}
	ticket.Start()
	receipt := &Receipt{ticket: ticket, placed: b.part.Placed}
	b.part.Placed = nil
	return receipt, nil
}

func (b *Batch) submit(ctx context.Context) (store.Ticket, error) {
	if b.err != nil {
		return store.Ticket{}, b.err
	}
	return b.engine.store.Submit(ctx, &b.part)
}

func (b *Batch) reset() {
	clear(b.part.Publishes)
	clear(b.part.Placed)
	clear(b.targets)
	b.part = store.Batch{Publishes: b.part.Publishes[:0], Placed: b.part.Placed[:0]}
	b.err, b.size, b.targets = nil, 0, b.targets[:0]
	b.bodies.reset()
}

// batches serve single publishes.
var batches = sync.Pool{New: func() any { return &Batch{} }}

func (e *Engine) borrowBatch() *Batch {
	b := batches.Get().(*Batch)
	b.engine = e
	return b
}

func (b *Batch) recycle() {
	b.reset()
	b.engine = nil
	batches.Put(b)
}

// Receipt follows a submitted batch.
type Receipt struct {
	ticket store.Ticket
	placed []store.Placement
}

// Wait returns once the batch is confirmed. If ctx ends first the batch goes
// on, and the error wraps both ErrIndeterminate and ctx's.
func (r *Receipt) Wait(ctx context.Context) error { return await(ctx, r.ticket) }

// Done is closed once Wait would not block.
func (r *Receipt) Done() <-chan struct{} { return r.ticket.Done() }

// IDs returns the ids that the batch's messages have in q, in the order in
// which they were added. They are known at once, and count once confirmed.
func (r *Receipt) IDs(q *Queue) []ID {
	var ids []ID
	for _, p := range r.placed {
		if q != nil && p.Queue == q.queue {
			ids = append(ids, ID(p.ID))
		}
	}
	return ids
}
