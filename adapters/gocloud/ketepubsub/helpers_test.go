package ketepubsub_test

import (
	"context"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/pubsub"

	"github.com/ketedb/kete/mstore"
)

func link(dir, query string) string {
	path := "/" + strings.TrimPrefix(filepath.ToSlash(dir), "/")
	return (&url.URL{Scheme: "kete", Path: path, RawQuery: query}).String()
}

// shutdownLater ignores the error, as the test may have shut down already.
func shutdownLater(t *testing.T, shutdown func(context.Context) error) {
	t.Cleanup(func() { _ = shutdown(context.Background()) })
}

func openTopic(t *testing.T, dir, query string) *pubsub.Topic {
	t.Helper()
	topic, err := pubsub.OpenTopic(t.Context(), link(dir, query))
	require.NoError(t, err)
	shutdownLater(t, topic.Shutdown)
	return topic
}

func openSubscription(t *testing.T, dir, query string) *pubsub.Subscription {
	t.Helper()
	sub, err := pubsub.OpenSubscription(t.Context(), link(dir, query))
	require.NoError(t, err)
	shutdownLater(t, sub.Shutdown)
	return sub
}

func openEngine(t *testing.T, dir string, opts *mstore.Options) *mstore.Engine {
	t.Helper()
	e, err := mstore.Open(dir, opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = e.Close() })
	return e
}

func send(t *testing.T, topic *pubsub.Topic, bodies ...string) {
	t.Helper()
	for _, body := range bodies {
		require.NoError(t, topic.Send(t.Context(), &pubsub.Message{Body: []byte(body), Metadata: map[string]string{"initial": body[:1]}}))
	}
}

func receive(t *testing.T, sub *pubsub.Subscription, body string) *pubsub.Message {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	m, err := sub.Receive(ctx)
	require.NoError(t, err)
	require.Equal(t, body, string(m.Body))
	return m
}
