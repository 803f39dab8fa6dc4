package mstore_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

var restartsThatKeepWrites = map[string]func(*fixture) *fixture{
	"clean restart": func(f *fixture) *fixture { return f.reopen() },
	"kill":          func(f *fixture) *fixture { return f.afterKill() },
	"power cut":     (*fixture).afterPowerCut,
}

// durabilityRow is a row of the table in docs/durability.md. Its route is
// "direct", "topic" or "exchange"; a transient one is the topic or the exchange.
type durabilityRow struct {
	route                                            string
	transientRoute, transientBinding, transientQueue bool
	keeps                                            string
}

var durabilityTable = []durabilityRow{
	{"direct", false, false, false, "queue message"},
	{"direct", false, false, true, ""},
	{"topic", false, false, false, "topic queue message"},
	{"topic", false, false, true, "topic"},
	{"topic", true, false, true, ""},
	{"exchange", false, false, false, "exchange binding queue message"},
	{"exchange", false, true, false, "exchange queue message"},
	{"exchange", true, false, false, "queue message"},
	{"exchange", true, true, false, "queue message"},
	{"exchange", false, false, true, "exchange"},
	{"exchange", false, true, true, "exchange"},
	{"exchange", true, false, true, ""},
	{"exchange", true, true, true, ""},
}

func (row durabilityRow) build(f *fixture) mstore.Destination {
	options := &mstore.QueueOptions{Transient: row.transientQueue}
	if row.route == "topic" {
		topic, err := f.DeclareTopic("t", &mstore.TopicOptions{Transient: row.transientRoute})
		require.NoError(f.t, err)
		require.NoError(f.t, errorOf(topic.Subscribe("target", options)))
		return topic
	}
	q, err := f.DeclareQueue("target", options)
	require.NoError(f.t, err)
	if row.route == "direct" {
		return q
	}
	x, err := f.DeclareExchange("x", &mstore.ExchangeOptions{Transient: row.transientRoute})
	require.NoError(f.t, err)
	require.NoError(f.t, x.Bind(q, "k", &mstore.BindingOptions{Transient: row.transientBinding}))
	return x.Route("k")
}

// survivors names what is there of all that build makes.
func survivors(f *fixture) string {
	var found []string
	queues := f.Queues()
	for _, topic := range f.Topics() {
		found, queues = append(found, "topic"), topic.Subscriptions()
	}
	for _, x := range f.Exchanges() {
		found = append(append(found, "exchange"), slices.Repeat([]string{"binding"}, len(x.Bindings()))...)
	}
	for _, q := range queues {
		if q.Name() == "target" {
			found = append(append(found, "queue"), bodiesOf(f.t, q)...)
		}
	}
	return strings.Join(found, " ")
}

func TestRestartKeepsWhatTheDurabilityTableSays(t *testing.T) {
	for _, row := range durabilityTable {
		for _, transient := range []bool{false, true} {
			for name, restart := range restartsThatKeepWrites {
				t.Run(fmt.Sprintf("%v/transient message %t/%s", row, transient, name), func(t *testing.T) {
					f := newFixture(t)
					f.send(mstore.Message{Body: []byte("message"), Transient: transient}, row.build(f))
					require.True(t, strings.HasSuffix(survivors(f), "queue message"))
					want := row.keeps
					if transient {
						want = strings.TrimSuffix(want, " message")
					}
					require.Equal(t, strings.Contains(want, "message"), f.Stats().Stores[0].LiveBytes > 0, "whether it is in the journal")
					require.Equal(t, want, survivors(restart(f)))
				})
			}
		}
	}
}

func TestMessageForBothKindsOfQueueSurvivesInTheDurableOne(t *testing.T) {
	for name, restart := range restartsThatKeepWrites {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			transient, err := f.DeclareQueue("transient", &mstore.QueueOptions{Transient: true})
			require.NoError(t, err)
			f.send(textMessage("m"), transient, f.q)
			require.Equal(t, []string{"m"}, bodiesOf(t, transient))

			f = restart(f)
			require.Equal(t, []string{"m"}, f.bodies())
			require.Zero(t, f.declare("transient").Len())
		})
	}
}

func TestWeakSyncModeLosesOnlyAnUnsyncedTailAndOnlyToAPowerCut(t *testing.T) {
	for mode, want := range map[mstore.SyncMode][]string{
		mstore.SyncAlways: {"synced", "late"}, mstore.SyncPeriodic: {"synced"}, mstore.SyncNever: {"synced"},
	} {
		f := newFixture(t, syncMode(mode))
		f.publish("synced")
		require.NoError(t, f.Sync(t.Context()))
		f.publish("late")
		require.Equal(t, []string{"synced", "late"}, f.afterKill().bodies())
		require.Equal(t, want, f.afterPowerCut().bodies())
	}
}

func TestRedeliveredIsExactUntilACrashMarksAll(t *testing.T) {
	marks := func(f *fixture) (marks []bool) {
		for d, err := range f.q.Browse() {
			require.NoError(t, err)
			marks = append(marks, d.Redelivered)
		}
		return marks
	}
	f := newFixture(t)
	f.publish("taken", "untouched")
	require.False(t, mustTake(t, f.q.Cursor()).Redelivered)

	crashed := f.afterKill()
	crashed.publish("new")
	require.Equal(t, []bool{true, true, false}, marks(crashed))
	require.Equal(t, []bool{true, true, false}, marks(crashed.reopen()))
	require.Equal(t, []bool{true, false}, marks(f.reopen()))
}
