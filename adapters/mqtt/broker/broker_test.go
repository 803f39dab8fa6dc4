package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/stretchr/testify/require"
)

func TestBacklogSurvivesAKill(t *testing.T) {
	b := newBroker(t)
	b.subscribeAndLeave("sub", "jobs/#", 1)
	pub := b.connect("pub", true)
	var want []string
	var tokens []paho.Token
	for i := range 5000 {
		want = append(want, strconv.Itoa(i))
		tokens = append(tokens, pub.Publish("jobs/a", 1, false, want[i]))
	}
	for _, token := range tokens {
		pub.await(token)
	}
	b.crash()

	sub := b.connect("sub", false)
	pub = b.connect("pub", true)
	pub.await(pub.Publish("jobs/a", 1, false, "live"))
	sub.expect(append(want, "live")...)
}

func TestRetainedMessagesSurviveAKill(t *testing.T) {
	b := newBroker(t)
	var tokens []paho.Token
	var pub *client
	for i := range 4 {
		pub = b.connect(fmt.Sprint("pub", i), true)
		for range 25 {
			tokens = append(tokens, pub.Publish("r/kept", byte(i%3), true, "old"))
		}
		tokens = append(tokens, pub.Publish("flush", 1, false, ""))
	}
	for _, token := range tokens {
		pub.await(token)
	}
	pub.await(pub.Publish("r/kept", 1, true, "new"))
	pub.await(pub.Publish("r/gone", 1, true, "old"))
	pub.await(pub.Publish("r/gone", 1, true, ""))
	b.kill()
	require.Equal(t, map[string]int64{"mqtt/state": 1}, b.stored())
	b.start()

	for _, clean := range []bool{true, false} {
		sub := b.connect(fmt.Sprint("sub", clean), clean)
		sub.await(sub.Subscribe("r/#", 1, nil))
		m := sub.next()
		require.Equal(t, "new", string(m.Payload()))
		require.True(t, m.Retained())
		sub.await(sub.Publish("r/end", 1, false, "end"))
		sub.expect("end")
	}
}

func TestEachSubscriberKeepsItsQoS(t *testing.T) {
	b := newBroker(t)
	levels := []byte{1, 2, 2}
	for i, qos := range levels {
		b.subscribeAndLeave(fmt.Sprint("sub", i), "t", qos)
	}
	pub := b.connect("pub", false)
	pub.await(pub.Publish("t", 2, false, "one"))
	pub.await(pub.Publish("t", 2, false, "two"))
	b.crash()

	for i, qos := range levels {
		sub := b.connect(fmt.Sprint("sub", i), false)
		require.Equal(t, qos, sub.next().Qos())
		sub.expect("two")
	}
}

func TestFullStoreDoesNotAcknowledge(t *testing.T) {
	config := filepath.Join(t.TempDir(), "kete.toml")
	require.NoError(t, os.WriteFile(config, []byte("[store]\nfile_size = \"64kb\"\nmax_bytes = \"512kb\"\n"), 0o600))
	b := newBroker(t, "--config", config)
	b.subscribeAndLeave("sub", "t", 2)
	pub := b.connect("pub", true)
	var taken []string
	for refused := false; !refused; {
		require.Less(t, len(taken), 1000, "more was acknowledged than fits")
		body := strconv.Itoa(len(taken)) + strings.Repeat(".", 4000)
		token := pub.Publish("t", byte(1+len(taken)%2), false, body)
		require.True(t, token.WaitTimeout(patience))
		if refused = token.Error() != nil; !refused {
			taken = append(taken, body)
		}
	}
	require.NotEmpty(t, taken)
	b.kill()
	require.EqualValues(t, len(taken), b.stored()["sub"])
	b.start()
	b.connect("sub", false).expect(taken...)
}

func TestTakeoverKeepsPacketIDs(t *testing.T) {
	b := newBroker(t)
	manual := func(o *paho.ClientOptions) { o.SetAutoAckDisabled(true) }
	sub := b.connect("sub", false, manual)
	sub.await(sub.Subscribe("t", 1, nil))
	pub := b.connect("pub", true)
	pub.await(pub.Publish("t", 1, false, "one"))
	pub.await(pub.Publish("t", 1, false, "two"))
	sent := []paho.Message{sub.next(), sub.next()}

	for _, interrupt := range []func(){func() {}, b.crash} {
		interrupt()
		sub = b.connect("sub", false, manual)
		for _, want := range sent {
			m := sub.next()
			require.Equal(t, want.Payload(), m.Payload())
			require.Equal(t, want.MessageID(), m.MessageID())
			require.True(t, m.Duplicate())
		}
	}
}

func TestCleanSessionAndUnsubscribeFreeTheirState(t *testing.T) {
	b := newBroker(t)
	b.subscribeAndLeave("cleaned", "t", 1)
	left := b.connect("left", false)
	left.await(left.Subscribe("t", 1, nil))
	left.await(left.Unsubscribe("t"))
	pub := b.connect("pub", true)
	pub.await(pub.Publish("t", 1, false, "x"))
	b.connect("cleaned", true)
	b.kill()
	require.Equal(t, map[string]int64{"mqtt/state": 1, "left": 0}, b.stored())
}

func TestSharedSubscriptionStoresEachMessageOnce(t *testing.T) {
	b := newBroker(t)
	b.subscribeAndLeave("a", "$share/g/t", 1)
	b.subscribeAndLeave("b", "$share/g/t", 1)
	pub := b.connect("pub", true)
	for range 10 {
		pub.await(pub.Publish("t", 1, false, "x"))
	}
	b.kill()
	require.Equal(t, map[string]int64{"mqtt/state": 4, "a": 5, "b": 5}, b.stored())
}

func TestInterruptStopsCleanly(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent Ctrl-C")
	}
	b := newBroker(t)
	b.subscribeAndLeave("sub", "will", 1)
	c := b.connect("c", false, func(o *paho.ClientOptions) { o.SetWill("will", "gone", 1, false) })
	c.await(c.Subscribe("t", 1, nil))
	require.NoError(t, b.cmd.Process.Signal(os.Interrupt))
	require.NoError(t, b.cmd.Wait())
	select {
	case <-c.lost:
	case <-time.After(patience):
		require.FailNow(t, "the client is still connected")
	}
	b.start()
	b.connect("sub", false).expect("gone")
}
