package records

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ketedb/kete/internal/catalog"
	"github.com/ketedb/kete/internal/fault"
	"github.com/ketedb/kete/internal/handle"
	"github.com/ketedb/kete/internal/layout"
	"github.com/ketedb/kete/internal/vfs"
	"github.com/ketedb/kete/recovery"
)

const openFiles = 64

// Read passes visit the records of a kete directory that match q, a store at a
// time. Damage is passed too; the error is visit's, or what kept it from looking.
func Read(ctx context.Context, dir string, q *Query, visit func(*Record) error) error {
	names, err := listStores(dir)
	if err != nil {
		return err
	}
	lock, err := lockShared(dir)
	if err != nil {
		return err
	}
	defer lock.Close()

	book := &catalog.Catalog{}
	if slices.Contains(names, catalog.SystemStore) {
		book = readCatalog(ctx, dir)
	}
	// The catalogue also knows of the stores whose folders are gone.
	names = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(names, maps.Values(book.Places)))))
	if err := q.checkStores(dir, names); err != nil {
		return err
	}
	for i := 0; i < len(names); i++ {
		name := names[i]
		if !q.takesStore(name) {
			continue
		}
		s, err := inspect(ctx, dir, name)
		switch {
		case ctx.Err() != nil && err != nil:
			return ctx.Err()
		case errors.Is(err, fault.ErrConflict) && len(q.Stores) == 0 && len(names) > 1:
			continue // somebody's copy of another store
		case err != nil:
			err = visit(&Record{Store: name, Kind: KindDamage, Damage: err.Error()})
		default:
			if _, marked := s.State.Values[catalog.SystemKey]; marked && !slices.Contains(names, catalog.SystemStore) {
				names = append(names, catalog.SystemStore) // it is gone, which its turn will show
			}
			err = errors.Join(newStoreReader(s, name, book, q, visit).read(ctx), s.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func listStores(dir string) (names []string, err error) {
	if info, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("directory %s: %w", dir, fault.ErrNotFound)
	} else if err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file, not a directory", dir)
	}
	if _, err := os.Stat(layout.Manifests(dir)[0]); err == nil {
		return nil, fmt.Errorf("%s is the folder of one store; open the directory two levels above it", dir)
	}
	folders, err := vfs.OS{}.List(layout.Stores(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, name := range folders {
		_, err := os.Stat(layout.Journal(filepath.Join(layout.Stores(dir), name)))
		if (err == nil || errors.Is(err, fs.ErrPermission)) && !strings.HasSuffix(name, vfs.TempSuffix) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s is not a kete directory: its stores were %w", dir, fault.ErrNotFound)
	}
	return names, nil
}

func lockShared(dir string) (io.Closer, error) {
	lock, err := vfs.OS{}.Lock(layout.Lock(dir), false)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return io.NopCloser(nil), nil // a copy without the file, which no writer has open
	case errors.Is(err, fault.ErrLocked):
		return nil, fmt.Errorf("%s is %w", dir, fault.ErrLocked)
	}
	return lock, err
}

func inspect(ctx context.Context, dir, name string) (*recovery.Store, error) {
	return recovery.Inspect(filepath.Join(layout.Stores(dir), name), &recovery.Options{
		ReadOnly: true, Handles: handle.NewPool(openFiles),
		Progress: func(int64, int64) error { return ctx.Err() },
	})
}

// readCatalog returns an empty one in case of trouble, which is reported when
// the system store has its turn.
func readCatalog(ctx context.Context, dir string) *catalog.Catalog {
	if s, err := inspect(ctx, dir, catalog.SystemStore); err == nil {
		defer s.Close()
		if book, err := catalog.Read(s.State.Values); err == nil {
			return book
		}
	}
	return &catalog.Catalog{}
}
