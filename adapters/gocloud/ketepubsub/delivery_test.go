package ketepubsub_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gocloud.dev/gcerrors"
	"gocloud.dev/pubsub"

	"github.com/ketedb/kete/adapters/gocloud/ketepubsub"
	"github.com/ketedb/kete/mstore"
)

func TestAs(t *testing.T) {
	own, err := openEngine(t, t.TempDir(), nil).DeclareQueue("q", nil)
	require.NoError(t, err)
	topic, sub := ketepubsub.OpenQueueTopic(own), ketepubsub.OpenSubscription(own)
	var to, from *mstore.Queue
	require.True(t, topic.As(&to) && sub.As(&from))
	assert.Same(t, own, to)
	assert.Same(t, own, from)
	assert.False(t, topic.As(new(*mstore.Topic)) || sub.As(new(*mstore.Engine)))

	var id mstore.ID
	require.NoError(t, topic.Send(t.Context(), &pubsub.Message{
		Body: []byte("one"),
		BeforeSend: func(as func(any) bool) error {
			if m := (*mstore.Message)(nil); assert.True(t, as(&m)) {
				m.Priority = 7
			}
			return nil
		},
		AfterSend: func(as func(any) bool) error {
			assert.True(t, as(&id))
			return nil
		},
	}))
	m := receive(t, sub, "one")
	var d mstore.Delivery
	require.True(t, m.As(&d))
	assert.Equal(t, id, d.ID)
	assert.EqualValues(t, 7, d.Priority)
	m.Ack()
	require.NoError(t, sub.Shutdown(t.Context()))
	require.NoError(t, topic.Shutdown(t.Context()))
	assert.Zero(t, own.Len())
	_, err = own.Publish(t.Context(), mstore.Message{})
	assert.NoError(t, err, "the engine stays open")
}

func TestErrorCodes(t *testing.T) {
	e := openEngine(t, t.TempDir(), &mstore.Options{Store: mstore.StoreOptions{FileSize: 64 << 10, MaxBytes: 1 << 20}})
	q, err := e.DeclareQueue("q", nil)
	require.NoError(t, err)
	topic, sub := ketepubsub.OpenQueueTopic(q), ketepubsub.OpenSubscription(q)
	shutdownLater(t, topic.Shutdown)
	shutdownLater(t, sub.Shutdown)

	err = topic.Send(t.Context(), &pubsub.Message{Metadata: map[string]string{"k": strings.Repeat("v", mstore.MaxHeaderBytes)}})
	assert.Equal(t, gcerrors.InvalidArgument, gcerrors.Code(err))
	for err = nil; err == nil; {
		err = topic.Send(t.Context(), &pubsub.Message{Body: make([]byte, 32<<10)})
	}
	assert.Equal(t, gcerrors.ResourceExhausted, gcerrors.Code(err))
	assert.ErrorIs(t, err, mstore.ErrFull)

	require.NoError(t, e.Close())
	assert.Equal(t, gcerrors.FailedPrecondition, gcerrors.Code(topic.Send(t.Context(), &pubsub.Message{})))
	_, err = sub.Receive(t.Context())
	assert.Equal(t, gcerrors.FailedPrecondition, gcerrors.Code(err))
}

func TestDamagedMessageIsSkippedAndKept(t *testing.T) {
	dir := t.TempDir()
	var mux pubsub.URLMux
	mux.RegisterTopic(ketepubsub.Scheme, &ketepubsub.URLOpener{Options: mstore.Options{Store: mstore.StoreOptions{FileSize: 64 << 10}}})
	topic, err := mux.OpenTopic(t.Context(), link(dir, "queue=q"))
	require.NoError(t, err)
	const victim = "to be damaged"
	send(t, topic, "before", victim, "after")
	require.NoError(t, topic.Shutdown(t.Context()))
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if at := bytes.Index(data, []byte(victim)); at >= 0 {
			data[at] ^= 1
			return os.WriteFile(path, data, 0o600)
		}
		return err
	}))

	sub := openSubscription(t, dir, "queue=q")
	receive(t, sub, "before").Ack()
	receive(t, sub, "after").Ack()
	require.NoError(t, sub.Shutdown(t.Context()))
	q, err := openEngine(t, dir, nil).Queue("q")
	require.NoError(t, err)
	assert.EqualValues(t, 1, q.Len())
}
