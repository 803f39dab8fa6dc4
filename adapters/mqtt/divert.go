package ketemqtt

import (
	"sync/atomic"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
)

// fromQueue is the Origin of the packets that a link sends. No client id has a NUL.
const fromQueue = "\x00kete"

// redundant tells whether pk is mochi's copy of a message that the client's queue has.
func (h *hook) redundant(cl *mqtt.Client, pk *packets.Packet) bool {
	return pk.FixedHeader.Type == packets.Publish && pk.FixedHeader.Qos > 0 &&
		pk.Origin != fromQueue && h.session(cl.ID) != nil
}

// OnQosPublish takes mochi's copy out of its memory.
func (h *hook) OnQosPublish(cl *mqtt.Client, pk packets.Packet, _ int64, _ int) {
	if h.redundant(cl, &pk) && cl.State.Inflight.Delete(pk.PacketID) {
		atomic.AddInt64(&h.server.Info.Inflight, -1)
	}
}

// OnPacketEncode keeps mochi's copy off the wire, by making it a packet that cannot be encoded.
func (h *hook) OnPacketEncode(cl *mqtt.Client, pk packets.Packet) packets.Packet {
	if !h.redundant(cl, &pk) {
		return pk
	}
	if pk.FixedHeader.Dup {
		// A client connected before OnQosPublish had run. mochi is now resending,
		// when an error would end the connection. Clients ignore a PINGRESP.
		return packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Pingresp}}
	}
	return packets.Packet{}
}

// OnPacketRead takes the acknowledgements of persistent sessions.
func (h *hook) OnPacketRead(cl *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	switch pk.FixedHeader.Type {
	case packets.Puback, packets.Pubrec, packets.Pubrel, packets.Pubcomp:
	default:
		return pk, nil
	}
	l := h.linkOf(cl)
	if l == nil {
		return pk, nil
	}
	var err error
	if pk.FixedHeader.Type == packets.Pubrel {
		err = h.released(l, pk.PacketID)
	} else {
		err = l.acknowledged(&pk)
		pk = packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Puback}} // mochi ignores an unknown id
	}
	if err != nil {
		h.report("store the acknowledgement", cl.ID, err)
		return pk, packets.ErrRejectPacket // which here ends the connection
	}
	return pk, nil
}

// released forgets a publisher's packet id. That must be on the disk before the
// PUBCOMP, or after a crash the id's next message would pass for a duplicate.
func (h *hook) released(l *link, id uint16) error {
	return h.commit(func(c *change) error {
		k := packetKey(receivedRecord, id)
		if _, known := l.session.records[k]; !known {
			return nil
		}
		c.remove(l.session.records, k)
		// After a restart mochi would answer that it does not know the id.
		if l.client.State.Inflight.Set(packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Pubrec}, PacketID: id}) {
			atomic.AddInt64(&h.server.Info.Inflight, 1)
		}
		return nil
	})
}
