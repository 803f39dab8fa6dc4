package mstore_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

func (f *fixture) prioritized() *mstore.Queue {
	f.t.Helper()
	q, err := f.DeclareQueue("prioritized", &mstore.QueueOptions{Prioritized: true})
	require.NoError(f.t, err)
	return q
}

func TestOnlyAPrioritizedQueueDeliversHigherPrioritiesFirst(t *testing.T) {
	for name, restart := range restartsThatKeepWrites {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			for _, m := range []mstore.Message{
				{Body: []byte("0a")},
				{Body: []byte("9a"), Priority: 9},
				{Body: []byte("9b"), Priority: 9, Transient: true},
				{Body: []byte("255"), Priority: 255},
				{Body: []byte("0b")},
				{Body: []byte("9c"), Priority: 9},
			} {
				f.send(m, f.q, f.prioritized())
			}
			require.Equal(t, []string{"255", "9a", "9b", "9c", "0a", "0b"}, bodiesOf(t, f.prioritized()))
			f = restart(f)
			require.Equal(t, []string{"255", "9a", "9c", "0a", "0b"}, bodiesOf(t, f.prioritized()))
			require.Equal(t, []string{"0a", "9a", "255", "0b", "9c"}, f.bodies())
		})
	}
}

func TestUrgentMessageOvertakesABacklogThatIsBeingConsumed(t *testing.T) {
	f := newFixture(t)
	q := f.prioritized()
	for n := range 100 {
		f.send(numbered(n, 10, false), q)
	}
	c := q.Cursor()
	require.NoError(t, c.Requeue(f.takeNumbered(c, 0, 10).ID))
	f.send(mstore.Message{Body: []byte("urgent"), Priority: 1}, q)
	require.Equal(t, "urgent", string(mustTake(t, c).Body))
	require.Equal(t, 1, f.takeNumbered(c, 0, 10).Requeues)
	f.takeNumbered(c, 1, 10)
}
