package ketepubsub

import (
	"maps"
	"slices"
	"strconv"

	"gocloud.dev/pubsub/driver"

	"github.com/ketedb/kete/mstore"
)

func toStored(m *driver.Message) mstore.Message {
	stored := mstore.Message{Body: m.Body}
	for _, key := range slices.Sorted(maps.Keys(m.Metadata)) {
		stored.Headers = append(stored.Headers, mstore.Header{Key: key, Value: m.Metadata[key]})
	}
	return stored
}

func fromStored(d mstore.Delivery) *driver.Message {
	m := &driver.Message{
		LoggableID: strconv.FormatUint(uint64(d.ID), 10),
		Body:       d.Body,
		AckID:      d.ID,
		AsFunc:     func(target any) bool { return assign(target, d) },
	}
	if len(d.Headers) > 0 {
		m.Metadata = make(map[string]string, len(d.Headers))
		for _, h := range d.Headers {
			m.Metadata[h.Key] = h.Value
		}
	}
	return m
}

func storedIDs(acks []driver.AckID) []mstore.ID {
	ids := make([]mstore.ID, len(acks))
	for i, ack := range acks {
		ids[i] = ack.(mstore.ID)
	}
	return ids
}

// assign is pubsub's As for one type.
func assign[T any](target any, value T) bool {
	p, ok := target.(*T)
	if !ok || p == nil {
		return false
	}
	*p = value
	return true
}
