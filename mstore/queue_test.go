package mstore_test

import (
	"bytes"
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

func TestDeclaringAgainNeedsTheSameOptions(t *testing.T) {
	f := newFixture(t)
	options := &mstore.QueueOptions{Attributes: map[string]string{"selector": "a > 1"}}
	require.NoError(t, errorOf(f.DeclareQueue("orders", options)))
	f = f.reopen()
	q, err := f.DeclareQueue("orders", options)
	require.NoError(t, err)
	require.Equal(t, *options, q.Options())
	require.ErrorIs(t, errorOf(f.DeclareQueue("orders", nil)), mstore.ErrConflict)
	require.ErrorIs(t, errorOf(f.Queue("Orders")), mstore.ErrNotFound)
}

func TestNameIsAnyBytesUpToTheLimit(t *testing.T) {
	f := newFixture(t)
	names := []string{"\x00", "../up", strings.Repeat("n", mstore.MaxNameBytes), "q", "\xff\n"}
	for _, name := range names {
		f.declare(name)
	}
	require.ErrorIs(t, errorOf(f.DeclareQueue("", nil)), mstore.ErrInvalid)
	requireOverLimit(t, errorOf(f.DeclareQueue(names[2]+"n", nil)), mstore.MaxNameBytes)

	var got []string
	for _, q := range f.reopen().Queues() {
		got = append(got, q.Name())
	}
	require.Equal(t, names, got)
}

func requireOverLimit(t *testing.T, err error, limit int) {
	t.Helper()
	require.ErrorIs(t, err, mstore.ErrTooLarge)
	require.ErrorContains(t, err, "the limit is "+strconv.Itoa(limit))
}

func TestOversizedInputIsRefusedWithItsLimit(t *testing.T) {
	f := newFixture(t)
	publish := func(m mstore.Message) error { return errorOf(f.q.Publish(t.Context(), m)) }
	fits := strings.Repeat("v", mstore.MaxHeaderBytes-len("k")-2)
	before := f.disk.Mutations()

	requireOverLimit(t, publish(mstore.Message{Body: make([]byte, mstore.MaxBodyBytes+1)}), mstore.MaxBodyBytes)
	requireOverLimit(t, publish(mstore.Message{Headers: []mstore.Header{{Key: "kk", Value: fits}}}), mstore.MaxHeaderBytes)
	requireOverLimit(t, publish(mstore.Message{Headers: make([]mstore.Header, mstore.MaxHeaderBytes/2+1)}), mstore.MaxHeaderBytes)
	_, err := f.DeclareQueue("big", &mstore.QueueOptions{Attributes: map[string]string{"key": fits}})
	requireOverLimit(t, err, mstore.MaxHeaderBytes)
	require.Equal(t, before, f.disk.Mutations())

	require.NoError(t, publish(mstore.Message{Headers: []mstore.Header{{Key: "k", Value: fits}}}))
	require.True(t, fits == mustTake(t, f.reopen().q.Cursor()).Headers[0].Value)
}

func TestEveryFieldOfAMessageSurvivesARestart(t *testing.T) {
	f := newFixture(t)
	m := mstore.Message{
		Body: []byte("body"), Headers: []mstore.Header{{Key: "z", Value: "1"}, {}, {Key: "z", Value: "\x00"}},
		Priority: 7, Expires: time.Unix(1000, 123),
	}
	id, err := f.q.Publish(t.Context(), m)
	require.NoError(t, err)
	first, err := f.q.Get(id)
	require.NoError(t, err)
	require.False(t, first.Stored.IsZero())

	d := mustTake(t, f.reopen().q.Cursor())
	require.Equal(t, first, d)
	require.True(t, m.Expires.Equal(d.Expires))
	d.Expires = m.Expires
	require.Equal(t, m, d.Message)
}

func TestHandleOfADeletedQueueStaysDead(t *testing.T) {
	f := newFixture(t)
	old, c := f.q, f.q.Cursor()
	f.publish("old")
	id := mustTake(t, c).ID
	require.NoError(t, old.Delete(t.Context()))
	require.ErrorIs(t, errorOf(f.Queue("q")), mstore.ErrNotFound)

	f.q = f.declare("q")
	f.publish("new")
	reads, writes := queueCalls(t, f.Engine, old, c, id)
	requireAllAre(t, mstore.ErrNotFound, reads, writes)
	require.Zero(t, old.Len())
	require.NoError(t, c.Close())
	require.Equal(t, []string{"new"}, f.afterPowerCut().bodies())
}

func TestEndedContextWritesNothing(t *testing.T) {
	f := newFixture(t)
	f.publish("a")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, err := range []error{errorOf(f.q.Publish(ctx, textMessage("b"))), errorOf(f.q.Purge(ctx)), f.q.Delete(ctx)} {
		require.ErrorIs(t, err, context.Canceled)
		require.NotErrorIs(t, err, mstore.ErrIndeterminate)
	}
	require.Equal(t, []string{"a"}, f.reopen().bodies())
}

func TestBrowseSkipsWhatIsAckedOrAddedMeanwhile(t *testing.T) {
	f := newFixture(t)
	ids := f.publish("a", "b", "c")
	var got []string
	for d, err := range f.q.Browse() {
		require.NoError(t, err)
		got = append(got, string(d.Body))
		require.NoError(t, f.q.Ack(ids[1]))
		f.publish("later")
	}
	require.Equal(t, []string{"a", "c"}, got)
}

func TestCompressionShrinksABodyOrLeavesItAsItIs(t *testing.T) {
	text, random := bytes.Repeat([]byte("all work and no play "), 1000), noise(20<<10)
	stored := func(t *testing.T, c mstore.Compression, body []byte) int64 {
		f := newFixture(t, func(o *mstore.Options) { o.Store.Compression = c })
		f.publish(string(body))
		f = f.reopen() // without compression, which must not matter to reading
		require.Equal(t, []string{string(body)}, f.bodies())
		return f.Stats().Stores[0].LiveBytes
	}
	for name, c := range map[string]mstore.Compression{"s2": mstore.S2, "zstd": mstore.Zstd} {
		t.Run(name, func(t *testing.T) {
			require.Less(t, stored(t, c, text), stored(t, mstore.NoCompression, text)/10)
			require.Equal(t, stored(t, mstore.NoCompression, random), stored(t, c, random))
			require.Equal(t, stored(t, mstore.NoCompression, nil), stored(t, c, nil))
		})
	}
}

func TestArgumentsAndResultsAreCopies(t *testing.T) {
	f := newFixture(t)
	attributes := map[string]string{"k": "v"}
	q, err := f.DeclareQueue("copies", &mstore.QueueOptions{Attributes: attributes})
	require.NoError(t, err)
	attributes["k"], q.Options().Attributes["k"] = "changed", "changed"
	require.Equal(t, "v", q.Options().Attributes["k"])

	m := mstore.Message{Body: []byte("body"), Headers: []mstore.Header{{Key: "k", Value: "v"}}}
	acks := f.publish("acked")
	b := f.NewBatch()
	b.Publish(m, q)
	b.Publish(textMessage("next"), q)
	b.Ack(f.q, acks...)
	clear(m.Body)
	clear(m.Headers)
	clear(acks)
	require.NoError(t, b.Commit(t.Context()))

	c := q.Cursor()
	d := mustTake(t, c)
	require.Equal(t, []mstore.Header{{Key: "k", Value: "v"}}, d.Headers)
	clear(d.Body[:cap(d.Body)])
	next := mustTake(t, c)
	require.NoError(t, c.Release(d.ID))
	require.Equal(t, "body", string(mustTake(t, c).Body))
	require.Equal(t, "next", string(next.Body))

	ids := []mstore.ID{next.ID + 1, next.ID, d.ID}
	require.NoError(t, c.Requeue(ids...))
	require.NoError(t, q.Ack(ids...))
	require.Equal(t, []mstore.ID{next.ID + 1, next.ID, d.ID}, ids)
}
