package mstore_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

func (f *fixture) topic(name string) *mstore.Topic {
	f.t.Helper()
	topic, err := f.DeclareTopic(name, nil)
	require.NoError(f.t, err)
	return topic
}

func (f *fixture) subscribe(topic *mstore.Topic, name string) *mstore.Queue {
	f.t.Helper()
	q, err := topic.Subscribe(name, nil)
	require.NoError(f.t, err)
	return q
}

// send commits one message.
func (f *fixture) send(m mstore.Message, to ...mstore.Destination) {
	f.t.Helper()
	require.NoError(f.t, f.trySend(m, to...))
}

func (f *fixture) trySend(m mstore.Message, to ...mstore.Destination) error {
	b := f.NewBatch()
	b.Publish(m, to...)
	return b.Commit(f.t.Context())
}

// collected returns the default store's state once all is freed that can be.
func (f *fixture) collected() mstore.StoreStats {
	f.t.Helper()
	require.NoError(f.t, errorOf(f.Collect(f.t.Context())))
	return f.Stats().Stores[0]
}

// refusal is a call and the error that it must get.
type refusal struct {
	want error
	call func() error
}

func (f *fixture) requireRefused(refusals map[string]refusal) {
	f.t.Helper()
	require.NoError(f.t, f.Sync(f.t.Context()))
	stats, hash := f.Stats(), f.disk.Hash()
	for name, r := range refusals {
		require.ErrorIs(f.t, r.call(), r.want, name)
	}
	require.NoError(f.t, f.Sync(f.t.Context())) // so that a record still in memory shows
	require.Equal(f.t, hash, f.disk.Hash(), "something was written")
	after := f.Stats()
	stats.Stores, after.Stores = nil, nil
	require.Equal(f.t, stats, after)
}

var (
	overlongName       = strings.Repeat("n", mstore.MaxNameBytes+1)
	overlongAttributes = map[string]string{"k": strings.Repeat("v", mstore.MaxHeaderBytes)}
)

func TestBadTopicInputIsRefusedAndWritesNothing(t *testing.T) {
	f, other := newFixture(t), newFixture(t)
	topic, deleted, foreign := f.topic("t"), f.topic("deleted"), other.topic("t")
	sub, orphan := f.subscribe(topic, "s"), f.subscribe(deleted, "s")
	require.NoError(t, deleted.Delete(t.Context()))
	f.topic("deleted") // the old handle must not find its successor
	transient, err := f.DeclareTopic("transient", &mstore.TopicOptions{Transient: true})
	require.NoError(t, err)

	declare := func(name string, o mstore.TopicOptions) func() error {
		return func() error { return errorOf(f.DeclareTopic(name, &o)) }
	}
	subscribe := func(topic *mstore.Topic, name string, o mstore.QueueOptions) func() error {
		return func() error { return errorOf(topic.Subscribe(name, &o)) }
	}
	send := func(to mstore.Destination) func() error {
		return func() error { return f.trySend(textMessage("m"), topic, to) }
	}
	f.requireRefused(map[string]refusal{
		"empty name":                       {mstore.ErrInvalid, declare("", mstore.TopicOptions{})},
		"overlong name":                    {mstore.ErrTooLarge, declare(overlongName, mstore.TopicOptions{})},
		"overlong attributes":              {mstore.ErrTooLarge, declare("new", mstore.TopicOptions{Attributes: overlongAttributes})},
		"again as transient":               {mstore.ErrConflict, declare("t", mstore.TopicOptions{Transient: true})},
		"again with attributes":            {mstore.ErrConflict, declare("t", mstore.TopicOptions{Attributes: map[string]string{"k": "v"}})},
		"a queue's name":                   {mstore.ErrNotFound, func() error { return errorOf(f.Topic("q")) }},
		"lookup without a name":            {mstore.ErrNotFound, func() error { return errorOf(f.Topic("")) }},
		"subscription without a name":      {mstore.ErrInvalid, subscribe(topic, "", mstore.QueueOptions{})},
		"overlong subscription":            {mstore.ErrTooLarge, subscribe(topic, overlongName, mstore.QueueOptions{})},
		"subscription with other options":  {mstore.ErrConflict, subscribe(topic, "s", mstore.QueueOptions{Prioritized: true})},
		"durable under a transient topic":  {mstore.ErrInvalid, subscribe(transient, "s", mstore.QueueOptions{})},
		"subscription to a deleted topic":  {mstore.ErrNotFound, subscribe(deleted, "s", mstore.QueueOptions{})},
		"unknown subscription":             {mstore.ErrNotFound, func() error { return errorOf(topic.Subscription("")) }},
		"subscription as a queue":          {mstore.ErrNotFound, func() error { return errorOf(f.Queue("s")) }},
		"moving a subscription":            {mstore.ErrInvalid, func() error { return sub.Move(t.Context(), "other") }},
		"deleting twice":                   {mstore.ErrNotFound, func() error { return deleted.Delete(t.Context()) }},
		"to a deleted topic":               {mstore.ErrNotFound, send(deleted)},
		"to its subscription":              {mstore.ErrNotFound, send(orphan)},
		"to a nil topic":                   {mstore.ErrInvalid, send((*mstore.Topic)(nil))},
		"to another engine's topic":        {mstore.ErrInvalid, send(foreign)},
		"to another engine's subscription": {mstore.ErrInvalid, send(other.subscribe(foreign, "s"))},
	})
}

func TestSubscriptionGetsOnlyWhatFollowsIt(t *testing.T) {
	f := newFixture(t)
	topic := f.topic("q")
	f.send(textMessage("unheard"), topic)
	require.Zero(t, f.Stats().Stores[0].LiveBytes)
	early := f.subscribe(topic, "early")
	f.send(textMessage("first"), topic)
	late := f.subscribe(topic, "late")
	f.send(textMessage("second"), topic, late)
	f.send(textMessage("picked"), late)

	require.Equal(t, []string{"first", "second"}, bodiesOf(t, early))
	require.Equal(t, []string{"second", "picked"}, bodiesOf(t, late))
	require.Empty(t, f.bodies(), "the queue of the same name")
}

func TestUnsubscribingFreesWhatOnlyItHeld(t *testing.T) {
	const messages, shared, size = 200, 10, 4000
	f := newFixture(t)
	topic := f.topic("t")
	idle, busy := f.subscribe(topic, "idle"), f.subscribe(topic, "busy")
	for range messages {
		f.send(mstore.Message{Body: noise(size)}, topic)
	}
	c := busy.Cursor()
	for range messages - shared {
		require.NoError(t, busy.Ack(mustTake(t, c).ID))
	}
	require.Greater(t, f.collected().DiskBytes, int64(messages*size))

	require.NoError(t, idle.Delete(t.Context()))
	require.Less(t, f.collected().DiskBytes, int64(3*smallFile))
	f = f.afterKill()
	require.Len(t, f.topic("t").Subscriptions(), 1)
	require.Equal(t, slices.Repeat([]string{string(noise(size))}, shared), bodiesOf(t, f.subscribe(f.topic("t"), "busy")))
	require.Zero(t, f.subscribe(f.topic("t"), "idle").Len())
}

func TestDeletingATopicEndsItsWaitingConsumers(t *testing.T) {
	f := newFixture(t)
	topic := f.topic("t")
	c, ended := f.subscribe(topic, "s").Cursor(), make(chan error)
	go func() { ended <- errorOf(c.Next(t.Context())) }()
	require.NoError(t, topic.Delete(t.Context()))
	require.ErrorIs(t, <-ended, mstore.ErrNotFound)
}
