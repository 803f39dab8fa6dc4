package ketepubsub_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ketedb/kete/mstore"
)

const billing = "topic=orders&subscription=billing"

func TestRestartKeepsWhatWasNotAcknowledged(t *testing.T) {
	dir := t.TempDir()
	sub, topic := openSubscription(t, dir, billing), openTopic(t, dir, "topic=orders")
	send(t, topic, "acked", "nacked", "held")
	receive(t, sub, "acked").Ack()
	nacked, held := receive(t, sub, "nacked"), receive(t, sub, "held")
	defer held.Ack() // too late to count
	nacked.Nack()
	require.NoError(t, sub.Shutdown(t.Context()))
	send(t, topic, "offline")
	require.NoError(t, topic.Shutdown(t.Context()))

	sub = openSubscription(t, dir, billing)
	for i, body := range []string{"nacked", "held", "offline"} {
		m := receive(t, sub, body)
		assert.Equal(t, map[string]string{"initial": body[:1]}, m.Metadata)
		var d mstore.Delivery
		require.True(t, m.As(&d))
		assert.Equal(t, i == 0, d.Requeues == 1)
		m.Ack()
	}
}

const childDir = "KETEPUBSUB_CHILD_DIR"

// TestChild is the process that is killed. It holds a message and sends until then.
func TestChild(t *testing.T) {
	dir := os.Getenv(childDir)
	if dir == "" {
		t.Skip("runs only as a child process")
	}
	sub, topic := openSubscription(t, dir, billing), openTopic(t, dir, "topic=orders")
	send(t, topic, "held")
	defer receive(t, sub, "held").Nack()
	for i := 0; ; i++ {
		send(t, topic, strconv.Itoa(i))
		_, err := fmt.Println(i)
		require.NoError(t, err)
	}
}

func TestKillLosesNothingThatWasSent(t *testing.T) {
	dir := t.TempDir()
	self, err := os.Executable()
	require.NoError(t, err)
	child := exec.CommandContext(t.Context(), self, "-test.run=^TestChild$")
	child.Env, child.Stderr = append(os.Environ(), childDir+"="+dir), os.Stderr
	out, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	const killAt = 50
	sent := 0
	for lines := bufio.NewScanner(out); lines.Scan(); {
		require.Equal(t, strconv.Itoa(sent), lines.Text())
		if sent++; sent == killAt {
			require.NoError(t, child.Process.Kill())
		}
	}
	require.Error(t, child.Wait())
	require.GreaterOrEqual(t, sent, killAt)

	sub := openSubscription(t, dir, billing)
	receive(t, sub, "held").Ack()
	for i := range sent {
		receive(t, sub, strconv.Itoa(i)).Ack()
	}
}
