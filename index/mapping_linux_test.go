package index

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// If bbolt renames the field, the index works on but stays resident.
func TestTheMappingsLengthIsKnown(t *testing.T) {
	x := New(tempPath(t), nil)
	defer x.Close()
	require.NoError(t, x.Commit(1, nil))
	require.NoError(t, x.file.use(func(db *database) error {
		require.GreaterOrEqual(t, int64(mappedBytes(db.bolt)), x.Size())
		return nil
	}))
}
