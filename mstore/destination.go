package mstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/ketedb/kete/internal/catalog"
	"github.com/ketedb/kete/internal/command"
	"github.com/ketedb/kete/internal/intent"
	"github.com/ketedb/kete/internal/store"
	"github.com/ketedb/kete/internal/wire"
)

// destination is a queue, a topic or a subscription, in whichever store.
type destination struct {
	engine     *Engine
	address    intent.Address
	definition *command.Definition
	serial     uint64
	declared   store.Ticket
	unsynced   atomic.Bool // the declaration may not be on the disk yet
	at         atomic.Pointer[placement]

	// One of these is the handle that callers have.
	queue *Queue
	topic *Topic

	// Engine.mu guards these.
	parent        *destination
	subscriptions map[string]*destination
	bindings      map[*binding]struct{}
}

// placement is where a destination is, or why it cannot be used.
type placement struct {
	member *member
	queue  *store.Queue
	err    error
}

func (d *destination) storeName() string { return d.at.Load().member.name }

// use calls op, and again if the destination was moving to another store.
func (d *destination) use(op func(*store.Queue) error) error {
	for {
		at := d.at.Load()
		if at.err != nil {
			return at.err
		}
		if err := op(at.queue); !errors.Is(err, store.ErrMoved) {
			return d.readError(err)
		}
		d.engine.awaitMove()
	}
}

func (d *destination) belongsTo(e *Engine) error {
	switch {
	case d == nil:
		return errNoDestination
	case d.engine != e:
		return fmt.Errorf("%w: %s is of another engine", ErrInvalid, d.address)
	}
	return nil
}

// register needs mu.
func (e *Engine) register(a intent.Address, definition *command.Definition, at *placement) *destination {
	d := &destination{engine: e, address: a, definition: definition}
	if d.at.Store(at); at.queue != nil {
		d.serial = at.queue.Serial()
	}
	if a.Queue == "" {
		d.topic, d.subscriptions = &Topic{d}, map[string]*destination{}
	} else {
		d.queue = &Queue{d}
	}
	if a == a.Root() {
		e.roots[a] = d
	} else {
		d.parent = e.roots[a.Root()]
		d.parent.subscriptions[a.Queue] = d
	}
	return d
}

// find returns nil if there is no such destination. A quarantined topic stands
// for its subscriptions. The caller holds mu.
func (e *Engine) find(a intent.Address) *destination {
	root := e.roots[a.Root()]
	if root == nil || a == a.Root() || root.at.Load().err != nil {
		return root
	}
	return root.subscriptions[a.Queue]
}

// lookup returns a destination that can be used. A subscription must be of the
// given topic, and not of a later one of its name.
func (e *Engine) lookup(a intent.Address, topic *destination) (*destination, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if err := e.usable(); err != nil {
		return nil, err
	}
	if topic != nil && topic.at.Load().err != nil {
		return nil, topic.at.Load().err
	}
	if d := e.find(a); d != nil {
		return d, d.at.Load().err
	}
	if e.system != nil && e.system.failure != nil && topic == nil {
		for _, m := range e.stores {
			if m.failure != nil && m != e.system.member {
				return nil, fmt.Errorf("%s may be in a store that cannot be read: %w", a, m.failure)
			}
		}
	}
	return nil, absentError{a}
}

// absentError is a name that is free.
type absentError struct{ intent.Address }

func (e absentError) Error() string { return fmt.Sprintf("%s: %s", e.Address, ErrNotFound) }

func (absentError) Unwrap() error { return ErrNotFound }

// destinations returns all that can be used: the queues by name, and then the
// topics by name, each followed by its subscriptions.
func (e *Engine) destinations() []*destination {
	var all []*destination
	e.mu.RLock()
	for _, root := range e.roots {
		if root.at.Load().err == nil {
			all = append(all, root.family()...)
		}
	}
	e.mu.RUnlock()
	slices.SortFunc(all, func(a, b *destination) int { return compareAddresses(a.address, b.address) })
	return all
}

func compareAddresses(a, b intent.Address) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Queue, b.Queue))
}

// family returns d and its subscriptions. The caller holds Engine.mu.
func (d *destination) family() []*destination {
	return slices.AppendSeq([]*destination{d}, maps.Values(d.subscriptions))
}

func newDefinition(name string, transient bool, attributes map[string]string) (*command.Definition, error) {
	if err := cmp.Or(CheckName(name), checkAttributes(attributes)); err != nil {
		return nil, err
	}
	return &command.Definition{Name: name, Transient: transient, Attributes: maps.Clone(attributes)}, nil
}

func checkAttributes(attributes map[string]string) error {
	if size := len(wire.AppendMap(nil, attributes)); size > MaxHeaderBytes {
		return fmt.Errorf("%w: the attributes have %d bytes, the limit is %d", ErrTooLarge, size, MaxHeaderBytes)
	}
	return nil
}

// declare returns the destination at an address, and makes it if there is none.
func (e *Engine) declare(a intent.Address, definition *command.Definition, topic *destination) (*destination, error) {
	d, err := e.lookup(a, topic)
	if _, absent := errors.AsType[absentError](err); absent {
		d, err = e.create(a, definition, topic)
	}
	if err != nil {
		return nil, err
	}
	if !d.definition.SameOptions(definition) {
		return nil, fmt.Errorf("%w: %s was declared with other options", ErrConflict, a)
	}
	if err := d.declared.Wait(); err != nil {
		return nil, err
	}
	return d, nil
}

func (e *Engine) create(a intent.Address, definition *command.Definition, topic *destination) (*destination, error) {
	_ = e.names.Lock(context.Background(), a.Root()) // fails only by its context
	defer e.names.Unlock(a.Root())
	d, err := e.lookup(a, topic)
	if _, absent := errors.AsType[absentError](err); !absent {
		return d, err
	}
	var sys *system
	declareIn := func(m *member) error {
		queue, ticket, err := m.store.Declare(definition)
		if err == nil {
			e.mu.Lock()
			defer e.mu.Unlock()
			d, sys = e.register(a, definition, &placement{member: m, queue: queue}), e.system
			d.declared = ticket
			d.unsynced.Store(!definition.Transient)
		}
		return err
	}
	switch {
	case topic != nil:
		at := topic.at.Load()
		definition.Parent = at.queue.Number()
		err = declareIn(at.member)
		return d, err
	case definition.Transient:
		home, err := e.fallbackStore()
		if err == nil {
			err = declareIn(home)
		}
		return d, err
	}
	name := e.place(a).Store
	if err := e.withStore(name, a, declareIn); err != nil {
		e.removeIfUnused(name)
		return nil, err
	}
	if sys != nil && sys.failure == nil {
		e.catalogue(sys, d)
	}
	return d, nil
}

// catalogue notes a new destination's store, so that its name is known should
// that store be lost. The store is the truth, and Open mends the catalogue.
func (e *Engine) catalogue(sys *system, d *destination) {
	m := d.at.Load().member
	if !e.env.Manual {
		d.declared.Start()
	}
	ticket, err := sys.store.Submit(context.Background(), &store.Batch{
		Values:   []store.Value{{Key: catalog.PlaceKey(d.address), Value: m.name}},
		Unsynced: m.store.Options().Sync != store.SyncAlways,
	})
	if err = cmp.Or(err, ticket.Wait()); err != nil && !errors.Is(err, ErrClosed) {
		e.env.Logger.Error("the catalogue is incomplete until the next open", "error", err)
	}
}

// delete removes a destination with its messages, subscriptions and bindings.
func (d *destination) delete(ctx context.Context) error {
	e := d.engine
	if err := e.names.Lock(ctx, d.address.Root()); err != nil {
		return err
	}
	defer e.names.Unlock(d.address.Root())
	at := d.at.Load()
	if at.err != nil {
		return at.err
	}
	ticket, forget, sys, err := d.withdraw(at)
	if err == nil {
		err = ticket.Wait()
	}
	if err != nil || sys == nil || len(forget) == 0 {
		return err
	}
	// The store comes first, in every mode: the name may soon be in another.
	ctx = context.WithoutCancel(ctx)
	if err = at.member.sync(ctx); err == nil {
		err = sys.write(ctx, forget...)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrIndeterminate, err)
	}
	e.removeIfUnused(at.member.name)
	return nil
}

// withdraw admits the deletion, and returns what the system store must forget.
func (d *destination) withdraw(at *placement) (ticket store.Ticket, forget []store.Value, sys *system, err error) {
	e := d.engine
	e.gate.Lock()
	defer e.gate.Unlock()
	if sys := e.systemStore(); sys != nil && sys.failure != nil && !d.definition.Transient {
		return ticket, nil, nil, fmt.Errorf("a prepared batch may name %s: %w", d.address, sys.failure)
	}
	if err = e.intents.refuse(d.address); err == nil {
		ticket, err = at.queue.Delete()
	}
	if err != nil {
		return ticket, nil, nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, gone := range d.family() {
		gone.at.Store(&placement{member: at.member, err: fmt.Errorf("%s was deleted: %w", gone.address, ErrNotFound)})
		for b := range gone.bindings {
			forget = append(forget, b.detach()...)
		}
	}
	clear(d.subscriptions)
	if d.parent != nil {
		delete(d.parent.subscriptions, d.address.Queue)
	} else if delete(e.roots, d.address); !d.definition.Transient {
		forget = append(forget, store.Value{Key: catalog.PlaceKey(d.address), Unset: true})
	}
	return ticket, forget, e.system, nil
}
