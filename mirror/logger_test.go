package mirror

import (
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestClosingIsNoWarning(t *testing.T) {
	var out strings.Builder
	logger := raftLogger(slog.New(slog.NewTextHandler(&out, nil)))
	logger.Error("failed to read", "error", &net.OpError{Op: "read", Err: net.ErrClosed})
	require.Empty(t, out.String())
	logger.Error("failed to read", "error", io.ErrUnexpectedEOF)
	require.Contains(t, out.String(), "WARN")
}
