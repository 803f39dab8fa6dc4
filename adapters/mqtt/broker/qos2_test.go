package main

import (
	"net"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
	"github.com/stretchr/testify/require"
)

// wire is a persistent session that is driven a packet at a time, so that the
// broker can be killed at each step of a handshake.
type wire struct {
	t    *testing.T
	conn net.Conn
}

func (b *broker) dial(id string) wire {
	conn, err := net.Dial("tcp", b.address)
	require.NoError(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(b.t, conn.SetDeadline(time.Now().Add(patience)))
	w := wire{b.t, conn}
	w.send(&packets.ConnectPacket{
		FixedHeader:  packets.FixedHeader{MessageType: packets.Connect},
		ProtocolName: "MQTT", ProtocolVersion: 4, Keepalive: 600, ClientIdentifier: id,
	})
	require.Zero(b.t, receive[*packets.ConnackPacket](w).ReturnCode)
	return w
}

func (w wire) send(p packets.ControlPacket) { require.NoError(w.t, p.Write(w.conn)) }

func receive[P packets.ControlPacket](w wire) P {
	w.t.Helper()
	p, err := packets.ReadPacket(w.conn)
	require.NoError(w.t, err)
	want, ok := p.(P)
	require.True(w.t, ok, "got %v", p)
	return want
}

func TestQoS2PublishIsTakenOnce(t *testing.T) {
	b := newBroker(t)
	b.subscribeAndLeave("sub", "t", 2)
	publish := func(w wire, body string) {
		w.send(&packets.PublishPacket{
			FixedHeader: packets.FixedHeader{MessageType: packets.Publish, Qos: 2},
			TopicName:   "t", MessageID: 7, Payload: []byte(body),
		})
		receive[*packets.PubrecPacket](w)
	}
	publish(b.dial("pub"), "one")
	b.crash()
	pub := b.dial("pub")
	publish(pub, "one")
	pub.send(&packets.PubrelPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Pubrel, Qos: 1}, MessageID: 7})
	receive[*packets.PubcompPacket](pub)
	b.crash()
	publish(b.dial("pub"), "two") // the id is free again
	b.connect("sub", false).expect("one", "two")
}

func TestQoS2IsDeliveredOnce(t *testing.T) {
	b := newBroker(t)
	b.subscribeAndLeave("sub", "t", 2)
	pub := b.connect("pub", true)
	pub.await(pub.Publish("t", 2, false, "one"))
	id := receive[*packets.PublishPacket](b.dial("sub")).MessageID
	b.crash()

	sub := b.dial("sub")
	require.Equal(t, id, receive[*packets.PublishPacket](sub).MessageID)
	sub.send(&packets.PubrecPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Pubrec}, MessageID: id})
	receive[*packets.PubrelPacket](sub)
	b.crash()

	sub = b.dial("sub")
	require.Equal(t, id, receive[*packets.PubrelPacket](sub).MessageID)
	sub.send(&packets.PubcompPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Pubcomp}, MessageID: id})
	pub = b.connect("pub", true)
	pub.await(pub.Publish("t", 2, false, "two"))
	require.Equal(t, "two", string(receive[*packets.PublishPacket](sub).Payload))
}
