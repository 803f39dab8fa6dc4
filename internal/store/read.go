package store

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/ketedb/kete/index"
	"github.com/ketedb/kete/internal/envelope"
	"github.com/ketedb/kete/internal/fault"
	"github.com/ketedb/kete/internal/state"
	"github.com/ketedb/kete/journal"
)

// Delivery is a message that was read; see mstore.Delivery.
type Delivery struct {
	envelope.Message
	ID          uint64
	Stored      time.Time
	Redelivered bool
	Requeues    int
}

// DamageError is a pending message that cannot be read.
type DamageError struct {
	ID uint64
	journal.DamageError
}

var errNotPending = fmt.Errorf("%w", fault.ErrNotFound)

// place is what the state knows about a pending message at one moment.
type place struct {
	id          uint64
	entry       index.Entry
	doubt       error // the index could not tell
	redelivered bool
	requeues    int

	// Groups to wait for: the one that moves the record, and the lease.
	written, lease *journal.Commit
}

// locate needs mu.
func (q *Queue) locate(id uint64) place {
	s, st := q.store, q.state
	p := place{id: id}
	if len(st.Requeues) > 0 {
		p.requeues = int(st.Requeues[id])
	}
	p.redelivered = p.requeues > 0 || state.Sequence(id) < s.state.Lease.Floor || st.Returned.Has(id) || !st.Ready.Has(id)
	p.entry, p.doubt = s.state.Index.Get(st.Number, id)
	p.written = s.relocation.covering(p.entry.At)
	return p
}

// find is locate for a message that may be gone or unconfirmed.
func (q *Queue) find(id uint64) (place, error) {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	if err := q.usable(); err != nil {
		return place{}, err
	}
	if !q.state.Has(id) || state.Sequence(id) >= q.horizon() {
		return place{}, fmt.Errorf("message %d of queue %q: %w", id, q.state.Definition.Name, errNotPending)
	}
	return q.locate(id), nil
}

// Get reads a pending message.
func (q *Queue) Get(id uint64, d *Delivery) error {
	p, err := q.find(id)
	if err != nil {
		return err
	}
	var r reader
	return r.fetch(q, p, d)
}

// Browse yields the messages that are pending when it starts and still are at
// their turn. It goes on after a damaged one. A Delivery is reused.
func (q *Queue) Browse() iter.Seq2[*Delivery, error] {
	return func(yield func(*Delivery, error) bool) {
		var r reader
		defer r.release(q.store.env)
		var d Delivery
		for p, err := range q.places() {
			if err == nil {
				err = r.fetch(q, p, &d)
			}
			if errors.Is(err, errNotPending) {
				continue
			}
			if !yield(&d, err) || err != nil && !errors.Is(err, fault.ErrDamaged) {
				return
			}
		}
	}
}

// places walks the queue in order, and holds no lock between steps.
func (q *Queue) places() iter.Seq2[place, error] {
	s := q.store
	return func(yield func(place, error) bool) {
		s.mu.Lock()
		horizon := min(q.horizon(), q.state.NextSequence())
		s.mu.Unlock()
		for from := uint64(0); ; {
			s.mu.Lock()
			var p place
			id, ok := firstBelow(&q.state.Pending, from, horizon)
			err := q.usable()
			if ok && err == nil {
				p = q.locate(id)
			}
			s.mu.Unlock()
			if !ok && err == nil || !yield(p, err) || err != nil {
				return
			}
			from = id + 1
		}
	}
}
