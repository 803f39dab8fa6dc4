package main

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

func TestAJSONLineLosesNoByte(t *testing.T) {
	stored := time.Date(2026, 1, 2, 3, 4, 5, 6, time.FixedZone("", 3600))
	full := mstore.Delivery{ID: math.MaxUint64, Stored: stored, Redelivered: true, Requeues: 2, Message: mstore.Message{
		Body: []byte("\xff\x00"), Priority: 7, Expires: stored.AddDate(10_000, 0, 0),
		Headers: []mstore.Header{{Key: "z", Value: "<ā>\n"}, {Key: "\xfe", Value: "\xfd"}, {Key: "z"}},
	}}
	assert.Equal(t, `{"id":"18446744073709551615","stored":"2026-01-02T02:04:05.000000006Z","priority":7,`+
		`"expires":"12026-01-02T02:04:05.000000006Z","redelivered":true,"requeues":2,"headers":[{"key":"z","value":"<ā>\n"},`+
		`{"key_base64":"/g==","value_base64":"/Q=="},{"key":"z","value":""}],"body_base64":"/wA="}`+"\n", string(appendJSON(nil, full)))
	assert.Equal(t, `{"id":"1","stored":"2026-01-02T02:04:05.000000006Z","priority":0,"redelivered":false,"requeues":0,"headers":[],"body":""}`+"\n",
		string(appendJSON(nil, mstore.Delivery{ID: 1, Stored: stored})))
}

func TestGetAsJSONTakesOneMessageALine(t *testing.T) {
	dir := newDir(t)
	succeed(t, "", "put", dir, "q", "--whole", writeFile(t, "two\nlines"), writeFile(t, noise(1000)))
	peeked := succeed(t, "", "get", dir, "q", "--json", "--peek")
	require.Equal(t, peeked, succeed(t, "", "get", dir, "q", "--json"))
	assert.Empty(t, pending(t, dir, "q"))

	var messages []jsonMessage
	for line := range strings.Lines(peeked) {
		var m jsonMessage
		require.NoError(t, json.Unmarshal([]byte(line), &m))
		messages = append(messages, m)
	}
	require.Len(t, messages, 2)
	assert.Equal(t, new("two\nlines"), messages[0].Body)
	assert.Equal(t, noise(1000), string(messages[1].BodyBase64))
}
