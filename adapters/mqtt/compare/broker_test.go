//go:build compare

package compare

import (
	"bufio"
	"log/slog"
	"math"
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/eclipse/paho.mqtt.golang/packets"
	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/hooks/auth"
	badgerhook "github.com/mochi-mqtt/server/v2/hooks/storage/badger"
	"github.com/mochi-mqtt/server/v2/hooks/storage/bolt"
	"github.com/mochi-mqtt/server/v2/hooks/storage/pebble"
	"github.com/mochi-mqtt/server/v2/listeners"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	ketemqtt "github.com/ketedb/kete/adapters/mqtt"
	"github.com/ketedb/kete/mstore"
)

const (
	publishers  = 64
	payloadSize = 256
)

// BenchmarkBroker has each publisher wait for its PUBACK before it sends again,
// over loopback, to one connected persistent subscriber. acked/s ends with the
// last PUBACK to a publisher. settled/s ends once the broker has also taken the
// subscriber's last PUBACK, and so is the rate that it can keep up.
func BenchmarkBroker(b *testing.B) {
	for _, store := range []string{"kete", "bolt", "pebble", "badger", "memory"} {
		b.Run(store, func(b *testing.B) {
			require.Less(b, b.N, math.MaxUint16, "mochi would drop messages: use -benchtime 10000x")
			measure(b, serve(b, store))
		})
	}
}

func serve(b *testing.B, store string) (address string) {
	dir, log := b.TempDir(), slog.New(slog.DiscardHandler)
	server := mqtt.New(&mqtt.Options{Logger: log})
	server.Options.Capabilities.MaximumInflight = math.MaxUint16
	server.Options.Capabilities.MaximumClientWritesPending = int32(b.N)
	everyone := new(auth.AllowHook)
	require.NoError(b, server.AddHook(everyone, nil))
	switch store {
	case "kete":
		engine, err := mstore.Open(dir, &mstore.Options{Logger: log})
		require.NoError(b, err)
		b.Cleanup(func() { assert.NoError(b, engine.Close()) })
		require.NoError(b, ketemqtt.Attach(server, engine, everyone))
	case "bolt":
		require.NoError(b, server.AddHook(new(bolt.Hook), &bolt.Options{Path: filepath.Join(dir, "bolt")}))
	case "pebble":
		require.NoError(b, server.AddHook(new(pebble.Hook), &pebble.Options{Path: dir, Mode: "Sync"}))
	case "badger":
		opts := badger.DefaultOptions(dir).WithSyncWrites(true)
		require.NoError(b, server.AddHook(new(badgerhook.Hook), &badgerhook.Options{Path: dir, Options: &opts}))
	}
	tcp := listeners.NewTCP(listeners.Config{ID: "tcp", Address: "127.0.0.1:0"})
	require.NoError(b, server.AddListener(tcp))
	require.NoError(b, server.Serve())
	b.Cleanup(func() { assert.NoError(b, server.Close()) })
	return tcp.Address()
}

func measure(b *testing.B, address string) {
	sub := dial(b, address, "sub", false)
	require.NoError(b, sub.call(&packets.SubscribePacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Subscribe, Qos: 1},
		MessageID:   1, Topics: []string{"bench"}, Qoss: []byte{1},
	}))
	var pubs []client
	for range publishers {
		pubs = append(pubs, dial(b, address, "", true))
	}
	var sent atomic.Int64
	published, consumed := make(chan error, publishers), make(chan error, 1)
	b.ResetTimer()
	go func() { consumed <- sub.consume(b.N) }()
	for _, pub := range pubs {
		go func() {
			p := &packets.PublishPacket{
				FixedHeader: packets.FixedHeader{MessageType: packets.Publish, Qos: 1},
				TopicName:   "bench", MessageID: 1, Payload: make([]byte, payloadSize),
			}
			var err error
			for err == nil && sent.Add(1) <= int64(b.N) {
				err = pub.call(p)
			}
			published <- err
		}()
	}
	for range pubs {
		require.NoError(b, <-published)
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "acked/s")
	require.NoError(b, <-consumed)
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "settled/s")
}

// client is a bare connection, which leaves more of the processor to the broker than Paho's client.
type client struct {
	in  *bufio.Reader
	out *bufio.Writer
}

func dial(b *testing.B, address, id string, clean bool) client {
	conn, err := net.Dial("tcp", address)
	require.NoError(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	require.NoError(b, conn.SetDeadline(time.Now().Add(5*time.Minute)))
	c := client{bufio.NewReader(conn), bufio.NewWriter(conn)}
	require.NoError(b, c.call(&packets.ConnectPacket{
		FixedHeader:  packets.FixedHeader{MessageType: packets.Connect},
		ProtocolName: "MQTT", ProtocolVersion: 4, Keepalive: 600, ClientIdentifier: id, CleanSession: clean,
	}))
	return c
}

// call sends a packet and reads the answer.
func (c client) call(p packets.ControlPacket) error {
	if err := p.Write(c.out); err != nil {
		return err
	}
	if err := c.out.Flush(); err != nil {
		return err
	}
	_, err := packets.ReadPacket(c.in)
	return err
}

// consume acknowledges n messages. The answer to its ping shows that the broker has taken them all.
func (c client) consume(n int) error {
	for range n {
		p, err := packets.ReadPacket(c.in)
		if err != nil {
			return err
		}
		ack := packets.PubackPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Puback}, MessageID: p.Details().MessageID}
		if err = ack.Write(c.out); err == nil && c.in.Buffered() == 0 {
			err = c.out.Flush()
		}
		if err != nil {
			return err
		}
	}
	return c.call(packets.NewControlPacket(packets.Pingreq))
}
