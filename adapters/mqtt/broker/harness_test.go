package main

import (
	"bufio"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

const (
	childEnv = "KETE_TEST_BROKER"
	patience = time.Minute // only a failing test waits this long
)

func TestMain(m *testing.M) {
	if os.Getenv(childEnv) == "" {
		os.Exit(m.Run())
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // it ends if the test dies
		os.Exit(1)
	}()
	main()
}

// broker is the command, run as a child process.
type broker struct {
	t       *testing.T
	dir     string
	args    []string
	cmd     *exec.Cmd
	address string
}

func newBroker(t *testing.T, args ...string) *broker {
	t.Parallel()
	b := &broker{t: t, dir: t.TempDir(), args: args}
	b.start()
	t.Cleanup(b.kill)
	return b
}

func (b *broker) start() {
	b.cmd = exec.Command(os.Args[0], append([]string{"--data", b.dir, "--listen", "127.0.0.1:0"}, b.args...)...)
	b.cmd.Env = append(os.Environ(), childEnv+"=1", "GORACE=atexit_sleep_ms=0")
	b.cmd.Stderr = b.t.Output()
	_, err := b.cmd.StdinPipe()
	require.NoError(b.t, err)
	out, err := b.cmd.StdoutPipe()
	require.NoError(b.t, err)
	require.NoError(b.t, b.cmd.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(b.t, err)
	b.address = strings.TrimSpace(strings.TrimPrefix(line, "listening on "))
}

func (b *broker) kill() {
	_ = b.cmd.Process.Kill() // it may have stopped already
	_ = b.cmd.Wait()
}

func (b *broker) crash() {
	b.kill()
	b.start()
}

// stored counts the messages in each of the queues that the broker has left.
func (b *broker) stored() map[string]int64 {
	engine, err := mstore.Open(b.dir, &mstore.Options{ReadOnly: true, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(b.t, err)
	defer engine.Close()
	counts := map[string]int64{}
	for _, q := range engine.Queues() {
		name := q.Name()
		if client, ok := q.Options().Attributes["client"]; ok {
			name = client
		}
		counts[name] += q.Len()
	}
	return counts
}

// client is a Paho client.
type client struct {
	paho.Client
	t     *testing.T
	inbox chan paho.Message
	lost  chan struct{}
}

func (b *broker) connect(id string, clean bool, tweaks ...func(*paho.ClientOptions)) *client {
	c := &client{t: b.t, inbox: make(chan paho.Message, 20000), lost: make(chan struct{})}
	opts := paho.NewClientOptions().AddBroker("tcp://" + b.address).SetClientID(id).SetCleanSession(clean).
		SetAutoReconnect(false).SetProtocolVersion(4).
		SetDefaultPublishHandler(func(_ paho.Client, m paho.Message) { c.inbox <- m }).
		SetConnectionLostHandler(func(paho.Client, error) { close(c.lost) })
	for _, tweak := range tweaks {
		tweak(opts)
	}
	c.Client = paho.NewClient(opts)
	c.await(c.Connect())
	b.t.Cleanup(func() { c.Disconnect(0) })
	return c
}

// subscribeAndLeave makes a persistent session that is offline.
func (b *broker) subscribeAndLeave(id, filter string, qos byte) {
	c := b.connect(id, false)
	c.await(c.Subscribe(filter, qos, nil))
	c.Disconnect(uint(patience.Milliseconds()))
}

func (c *client) await(token paho.Token) {
	c.t.Helper()
	require.True(c.t, token.WaitTimeout(patience))
	require.NoError(c.t, token.Error())
}

func (c *client) next() paho.Message {
	c.t.Helper()
	select {
	case m := <-c.inbox:
		return m
	case <-time.After(patience):
		require.FailNow(c.t, "no message came")
		return nil
	}
}

func (c *client) expect(payloads ...string) {
	c.t.Helper()
	for _, want := range payloads {
		require.Equal(c.t, want, string(c.next().Payload()))
	}
}
