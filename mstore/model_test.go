package mstore_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ketedb/kete/internal/simfs"
	"github.com/ketedb/kete/mstore"
)

// TestMain makes every run the same, unless -rapid.seed says otherwise. Flags
// are parsed later, so they override these.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.steps": "100"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// TestEngineAgreesWithAModel applies random calls and restarts to an engine
// and to slices in memory. A new feature adds rows to modelActions, routes in
// modelBatch.publish, orders in modelQueue.add and forgets in model.restart.
func TestEngineAgreesWithAModel(t *testing.T) {
	var copied int64
	rapid.Check(t, func(t *rapid.T) {
		m := &model{disk: simfs.New(), queues: map[string]*modelQueue{}}
		defer m.discard()
		m.open(t)
		m.declare(t)

		actions := map[string]func(*rapid.T){"": m.checkCounts}
		for _, a := range modelActions {
			for i := range a.weight {
				actions[fmt.Sprintf("%d %s", i, a.name)] = func(t *rapid.T) { a.run(m, t) }
			}
		}
		t.Repeat(actions)
		m.checkContents(t)
		m.reopen(t)
		copied += m.engine.Stats().Stores[0].BytesCopied
	})
	t.Logf("compaction copied %d bytes", copied)
}

// model is an engine, and what it should hold.
type model struct {
	disk    *simfs.FS
	engine  *mstore.Engine
	options *mstore.Options
	queues  map[string]*modelQueue
	serial  int  // makes each body differ
	lazy    bool // an ack or a requeue may not be on the disk yet
}

type modelQueue struct {
	name    string
	options mstore.QueueOptions
	handle  *mstore.Queue
	cursors [2]*mstore.Cursor
	pending []*modelMessage // in the order of delivery
	lastID  mstore.ID
	removed []mstore.ID
}

type modelMessage struct {
	mstore.Message
	id        mstore.ID
	holder    *mstore.Cursor
	requeues  int
	handedOut bool
	crashed   bool // it was pending at a crash
}

func (q *modelQueue) add(t *rapid.T, id mstore.ID, content mstore.Message) {
	require.Greater(t, id, q.lastID, "ids of queue %q must rise", q.name)
	q.lastID = id
	q.pending = append(q.pending, &modelMessage{Message: content, id: id})
}

func (q *modelQueue) find(id mstore.ID) *modelMessage {
	if i := slices.IndexFunc(q.pending, func(p *modelMessage) bool { return p.id == id }); i >= 0 {
		return q.pending[i]
	}
	return nil
}

func (q *modelQueue) remove(ids ...mstore.ID) {
	q.pending = slices.DeleteFunc(q.pending, func(p *modelMessage) bool { return slices.Contains(ids, p.id) })
	q.removed = append(q.removed, ids...)
}

func (q *modelQueue) ids() (ids []mstore.ID) {
	for _, p := range q.pending {
		ids = append(ids, p.id)
	}
	return ids
}

// heldBy returns the messages that are ready if c is nil.
func (q *modelQueue) heldBy(c *mstore.Cursor) (held []*modelMessage) {
	for _, p := range q.pending {
		if p.holder == c {
			held = append(held, p)
		}
	}
	return held
}

func (q *modelQueue) attach(handle *mstore.Queue) {
	q.handle = handle
	for i := range q.cursors {
		q.cursors[i] = handle.Cursor()
	}
}

func (p *modelMessage) check(t *rapid.T, d mstore.Delivery) {
	require.Equal(t, p.id, d.ID)
	require.True(t, bytes.Equal(p.Body, d.Body), "body of message %d: %d bytes for %d", p.id, len(d.Body), len(p.Body))
	require.True(t, slices.Equal(p.Headers, d.Headers), "headers of message %d: %q for %q", p.id, d.Headers, p.Headers)
	require.Equal(t, p.requeues, d.Requeues, "Requeues of message %d", p.id)
	if p.handedOut || !p.crashed { // a crash may mark more than were handed out
		require.Equal(t, p.handedOut, d.Redelivered, "Redelivered of message %d", p.id)
	}
}

func (m *model) names() []string { return slices.Sorted(maps.Keys(m.queues)) }

// checkCounts runs after every action. It reads no message, so that it does
// not warm the caches for the next one.
func (m *model) checkCounts(t *rapid.T) {
	stats := m.engine.Stats()
	require.Len(t, stats.Queues, len(m.queues))
	var messages, largest, sum int64
	for i, name := range m.names() {
		q, got := m.queues[name], stats.Queues[i]
		n := int64(len(q.pending))
		require.Equal(t, name, got.Name)
		require.Equal(t, n, q.handle.Len(), "Len of %q", name)
		require.Equal(t, n, got.Messages, "Messages of %q", name)
		require.Equal(t, n-int64(len(q.heldBy(nil))), got.Claimed, "Claimed of %q", name)
		require.Equal(t, n == 0, got.LiveBytes == 0, "LiveBytes of %q", name)
		require.Equal(t, n == 0, got.Oldest.IsZero(), "Oldest of %q", name)
		messages, largest, sum = messages+n, max(largest, got.LiveBytes), sum+got.LiveBytes
	}
	store := stats.Stores[0]
	require.Empty(t, store.Failure)
	require.Equal(t, messages, store.Messages)
	require.Equal(t, sum, store.LiveBytes)
	require.LessOrEqual(t, largest, store.DiskBytes)
}

func (m *model) checkContents(t *rapid.T) {
	for _, name := range m.names() {
		m.queues[name].checkContents(t)
	}
}

func (q *modelQueue) checkContents(t *rapid.T) {
	n := 0
	for d, err := range q.handle.Browse() {
		require.NoError(t, err)
		require.Less(t, n, len(q.pending), "queue %q has the extra message %d", q.name, d.ID)
		q.pending[n].check(t, d)
		n++
	}
	require.Equal(t, len(q.pending), n, "messages in queue %q", q.name)
}

// open draws new settings each time, because no change may strand data.
func (m *model) open(t *rapid.T) {
	m.options = smallOptions()
	m.options.Store.Compression = rapid.SampledFrom([]mstore.Compression{mstore.NoCompression, mstore.S2, mstore.Zstd}).Draw(t, "compression")
	m.options.Store.Sync = rapid.SampledFrom([]mstore.SyncMode{mstore.SyncAlways, mstore.SyncPeriodic, mstore.SyncNever}).Draw(t, "sync")
	engine, err := mstore.OpenOn(simDir, m.options, m.disk, true)
	require.NoError(t, err)
	m.engine = engine
}

// restart opens m.disk again, and forgets what does not outlive an engine.
func (m *model) restart(t *rapid.T, crashed bool) {
	m.open(t)
	m.lazy = false
	for _, name := range m.names() {
		q := m.queues[name]
		handle, err := m.engine.Queue(name)
		require.NoError(t, err)
		require.True(t, maps.Equal(q.options.Attributes, handle.Options().Attributes), "attributes of %q", name)
		q.attach(handle)
		for _, p := range q.pending {
			p.holder, p.crashed = nil, p.crashed || crashed
		}
	}
	m.checkCounts(t)
	m.checkContents(t)
}

func (m *model) discard() {
	if m.engine != nil {
		_ = m.engine.Close()
	}
	_ = m.disk.Close()
}

// modelBatch is a batch, and what it should do to each queue.
type modelBatch struct {
	*mstore.Batch
	adds map[*modelQueue][]mstore.Message
	acks map[*modelQueue][]mstore.ID
}

func (m *model) drawBatch(t *rapid.T, batch *mstore.Batch) *modelBatch {
	b := &modelBatch{batch, map[*modelQueue][]mstore.Message{}, map[*modelQueue][]mstore.ID{}}
	for range rapid.IntRange(0, 4).Draw(t, "publishes") {
		b.publish(t, m)
	}
	for range rapid.IntRange(0, 2).Draw(t, "acks") {
		q := m.drawQueue(t)
		for _, id := range drawSome(t, q.ids()) {
			if !slices.Contains(b.acks[q], id) {
				b.Ack(q.handle, id)
				b.acks[q] = append(b.acks[q], id)
			}
		}
	}
	return b
}

func (b *modelBatch) publish(t *rapid.T, m *model) {
	var to []mstore.Destination
	reached := map[*modelQueue]bool{}
	for range rapid.IntRange(1, 3).Draw(t, "destinations") {
		q := m.drawQueue(t)
		to, reached[q] = append(to, q.handle), true
	}
	content := m.drawMessage(t)
	b.Publish(content, to...)
	for q := range reached {
		b.adds[q] = append(b.adds[q], content)
	}
}

// apply changes the model. idsIn tells which ids the batch got in a queue.
func (b *modelBatch) apply(t *rapid.T, m *model, idsIn func(*modelQueue) []mstore.ID) {
	for _, name := range m.names() {
		q := m.queues[name]
		q.remove(b.acks[q]...)
		ids := idsIn(q)
		require.Len(t, ids, len(b.adds[q]), "new messages in %q", name)
		for i, id := range ids {
			q.add(t, id, b.adds[q][i])
		}
	}
}
