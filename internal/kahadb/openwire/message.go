// Package openwire decodes what ActiveMQ stores in OpenWire's loose encoding.
package openwire

// Type is the class of a JMS message.
type Type uint8

// The values are OpenWire's.
const (
	Plain Type = 23 + iota
	Bytes
	Map
	Object
	Stream
	Text
	Blob
)

// Header is a name and a value as text.
type Header = struct{ Key, Value string }

// Message is a decoded message. Times are Unix milliseconds, or zero.
type Message struct {
	Type         Type
	ID           string
	Priority     int8
	Expiration   int64
	Timestamp    int64
	Redeliveries int32
}

// Body returns the body, inflated: UTF-8 for text, and else the stored bytes.
func (m *Message) Body() ([]byte, error) { return nil, nil }

// Headers returns the JMS headers and the properties, as an import names them.
func (m *Message) Headers() ([]Header, error) { return nil, nil }

func (t Type) String() string { return "" }
