package store

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ketedb/kete/internal/command"
	"github.com/ketedb/kete/internal/envelope"
	"github.com/ketedb/kete/internal/fault"
	"github.com/ketedb/kete/journal"
)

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
	for {
		var err error
		if p, err = q.withoutDoubt(p); err != nil {
			return err
		}
		if err = r.read(q, &p, d); err == nil {
			return nil
		}
		now, findErr := q.find(p.id)
		if findErr != nil {
			return findErr
		}
		if now.doubt == nil && now.entry.At == p.entry.At {
			return explain(q, p, err)
		}
		p = now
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
