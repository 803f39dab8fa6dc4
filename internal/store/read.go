package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/ketedb/kete/index"
	"github.com/ketedb/kete/internal/command"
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

// reader reads messages for one consumer, and reads ahead while they lie
// close together.
type reader struct {
	window   journal.Window
	ahead    int64 // counted against the budget
	previous journal.Location
	command  command.Command
}

const (
	minAhead = 16 << 10
	maxAhead = 256 << 10
	// nearby is the gap up to which reading it is cheaper than another call.
	nearby = 8 << 10
)

func (r *reader) release(env *Env) {
	if r.ahead > 0 {
		env.readAhead.Add(-r.ahead)
		r.window, r.ahead = journal.Window{}, 0
	}
	r.previous = journal.Location{}
}

// fetch reads the message at p, and follows it if compaction has moved it.
func (r *reader) fetch(q *Queue, p place, d *Delivery) error {
	if p.lease != nil {
		_ = p.lease.Wait() // see Cursor.claim
	}
	d.ID, d.Redelivered, d.Requeues = p.id, p.redelivered, p.requeues
	for repaired := false; ; {
		if p.doubt != nil {
			if repaired || !errors.Is(p.doubt, fault.ErrDamaged) {
				return p.doubt
			}
			if err := q.store.repairIndex(q, p); err != nil {
				return err
			}
			repaired = true
		} else if err := r.read(q, &p, d); err == nil {
			return nil
		} else if now, findErr := q.find(p.id); findErr != nil {
			return findErr
		} else if now.entry.At == p.entry.At && now.doubt == nil {
			return explain(q, p, err)
		}
		var err error
		if p, err = q.find(p.id); err != nil {
			return err
		}
	}
}

func explain(q *Queue, p place, err error) error {
	if damage, ok := errors.AsType[*journal.DamageError](err); ok {
		return &DamageError{ID: p.id, DamageError: *damage}
	}
	return fmt.Errorf("reading message %d of queue %q: %w", p.id, q.Definition().Name, err)
}

func (r *reader) read(q *Queue, p *place, d *Delivery) error {
	s, at := q.store, p.entry.At
	if p.written != nil {
		if err := p.written.Wait(); err != nil {
			return err
		}
	}
	if at.Size == 0 {
		return s.damage(at, "no record of the message was found")
	}
	var record journal.Record
	var err error
	decode := envelope.Decode
	if r.readsAhead(s.env, at) {
		record, err = s.journal.ReadAhead(at, &r.window, int(r.ahead))
	} else {
		record, err = s.journal.Read(at)
		decode = envelope.DecodeInPlace
	}
	if err != nil {
		return err
	}
	c := &r.command
	if err = c.Decode(record.Head); err == nil {
		if !slices.Contains(c.Targets, command.Target{Queue: q.state.Number, ID: p.id}) {
			return s.damage(at, "the record is of another message")
		}
		d.Stored = time.Unix(0, c.Stored)
		d.Message, err = decode(record.Body.Bytes())
	}
	if err != nil && !errors.Is(err, fault.ErrUnsupported) {
		return s.damage(at, err.Error())
	}
	return err
}

func (s *Store) damage(at journal.Location, reason string) error {
	return &journal.DamageError{Path: s.journal.Path(at.File), Offset: int64(at.Offset), Reason: reason}
}

// readsAhead decides whether to use the window, and widens it while the
// budget allows.
func (r *reader) readsAhead(env *Env, at journal.Location) bool {
	gap := int64(at.Offset) - int64(r.previous.Offset) - int64(r.previous.Size)
	sequential := at.File == r.previous.File && gap >= 0 && gap <= nearby && at.Size <= minAhead
	r.previous = at
	if sequential && r.ahead < maxAhead {
		if env.readAhead.Add(minAhead) <= env.budget/budgetPerReadAhead {
			r.ahead += minAhead
		} else {
			env.readAhead.Add(-minAhead)
		}
	}
	return sequential && r.ahead > 0
}

// repairIndex rebuilds the index after it failed to locate p, unless another
// reader has seen to that meanwhile.
func (s *Store) repairIndex(q *Queue, p place) error {
	_ = s.beginUpkeep(context.Background()) // fails only by its context
	defer s.endUpkeep()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(); err != nil || !q.state.Has(p.id) {
		return err
	}
	s.state.IndexDoubt = cmp.Or(s.state.IndexDoubt, q.locate(p.id).doubt)
	return s.rebuildIfInDoubt()
}

// rebuildIfInDoubt needs upkeep and mu. The store stands still meanwhile.
func (s *Store) rebuildIfInDoubt() error {
	if s.state.IndexDoubt == nil {
		return nil
	}
	if err := s.journal.Barrier(false).Wait(); err != nil {
		return err
	}
	if err := s.files.Rebuild(s.state.IndexDoubt); err != nil {
		return fmt.Errorf("rebuilding the index: %w", err)
	}
	s.collector.dirty, s.collector.checkpointDue = true, true
	s.stir()
	return nil
}
