package mstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ketedb/kete/filter"
	"github.com/ketedb/kete/internal/catalog"
	"github.com/ketedb/kete/internal/layout"
	"github.com/ketedb/kete/internal/store"
	"github.com/ketedb/kete/internal/vfs"
	"github.com/ketedb/kete/journal"
	"github.com/ketedb/kete/recovery"
)

// VerifyOptions configures Verify.
type VerifyOptions struct {
	// Progress is told, a store at a time, how many of its bytes are read.
	Progress func(store string, done, total int64)
}

// RecoverOptions configures Recover.
type RecoverOptions struct {
	// Options are those that the directory is opened with.
	Options Options
	// Rebuild makes every index anew.
	Rebuild bool
	// Salvage accepts loss. It reads everything, keeps every sound message,
	// gives up the others, and leaves a directory without damage. The damaged
	// files are first copied to DIR/damaged.
	Salvage bool
	// DryRun returns the same report and changes no byte.
	DryRun bool
	// Progress is told how many of a store's bytes are read. It may be called
	// for several stores at once.
	Progress func(store string, done, total int64)
}

// Verify reads all of a directory and changes nothing. Damage is in the report,
// and the error is for what kept it from looking.
func Verify(ctx context.Context, dir string, opts *VerifyOptions) (*Report, error) {
	return recoverOn(ctx, dir, &RecoverOptions{Salvage: true, DryRun: true, Progress: cmp.Or(opts, &VerifyOptions{}).Progress}, vfs.OS{}, false)
}

// Recover does what Open does after a crash, and reports it. Without Salvage it
// gives up nothing, and finds only the damage that lies in its way. It is safe
// to interrupt, by ctx or otherwise, and to run again.
func Recover(ctx context.Context, dir string, opts *RecoverOptions) (*Report, error) {
	return recoverOn(ctx, dir, cmp.Or(opts, &RecoverOptions{}), vfs.OS{}, false)
}

// doctor is one run of Recover.
type doctor struct {
	*Engine // not loaded until the stores are salvaged
	ctx     context.Context
	request *RecoverOptions
	report  Report
	blocks  []Damage // that the disk could not read
}

func recoverOn(ctx context.Context, dir string, opts *RecoverOptions, fsys vfs.FS, manual bool) (*Report, error) {
	options := opts.Options
	options.MustExist, options.ReadOnly = true, opts.DryRun
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler)) // the report says it all
	e, err := newEngine(dir, &options, fsys, manual)
	if err != nil {
		return nil, err
	}
	e.env.Opening = store.Opening{Context: ctx, Progress: opts.Progress}
	d := &doctor{Engine: e, ctx: ctx, request: opts}
	if opts.Salvage {
		err = d.salvageAll()
	} else {
		e.env.Opening.Rebuild = opts.Rebuild
		err = d.recoverAll()
	}
	if err = errors.Join(err, e.Close()); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	slices.SortFunc(d.report.Stores, func(a, b StoreReport) int { return cmp.Compare(a.Name, b.Name) })
	return &d.report, nil
}

func (d *doctor) recoverAll() error {
	if err := d.load(); err != nil && (!errors.Is(err, ErrDamaged) || d.ctx.Err() != nil) {
		return err
	}
	for _, m := range d.members() {
		if m.failure != nil {
			d.report.Stores = append(d.report.Stores, StoreReport{Name: m.name, Failure: m.failure.Error(), Remedy: remedyFor(m.failure)})
			continue
		}
		report := d.describe(m.name, m.store.Outcome(), nil)
		report.Messages = m.store.Stats().Live.Messages
		if report.Remedy == RemedyRecover || report.Remedy == RemedyRebuild {
			report.Remedy = "" // this is it
		}
		d.report.Stores = append(d.report.Stores, report)
		if !d.request.DryRun {
			if err := m.store.Mend(d.ctx, &recovery.Findings{}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *doctor) salvageAll() error {
	healthy := d.env.FS
	d.env.FS = vfs.Forgiving{FS: healthy, BadBlock: func(path string, offset int64) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.blocks = append(d.blocks, Damage{File: path, Offset: offset, Reason: "the disk cannot read this block"})
	}}
	folders, err := d.listStores()
	if err != nil {
		return err
	}
	// The default and system stores tell which others there should be.
	names := map[string]bool{filter.DefaultStore: true}
	for _, name := range folders {
		names[name] = true
	}
	values, err := d.salvage(filter.DefaultStore)
	if err != nil {
		return err
	}
	book := &catalog.Catalog{}
	if _, marked := values[catalog.SystemKey]; marked || names[catalog.SystemStore] {
		if values, err = d.salvage(catalog.SystemStore); err == nil {
			book, err = catalog.Read(values)
		}
		if err != nil {
			return err
		}
	}
	for name := range maps.Values(book.Places) {
		names[name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if name != filter.DefaultStore && name != catalog.SystemStore {
			if _, err := d.salvage(name); err != nil {
				return err
			}
		}
	}
	if len(d.report.Stores) > 1 && !slices.ContainsFunc(d.report.Stores, func(s StoreReport) bool { return s.Name == catalog.SystemStore }) {
		if _, err := d.salvage(catalog.SystemStore); err != nil {
			return err
		}
	}
	d.report.noteVanished(book)
	if d.request.DryRun {
		return nil
	}
	d.env.FS, d.env.Opening.Rebuild = healthy, false
	return d.load()
}

// salvage examines one store and, unless this is a dry run, mends it. It
// returns the store's values.
func (d *doctor) salvage(name string) (map[string]string, error) {
	path := d.storePath(name)
	s, err := recovery.Inspect(path, d.env.RecoveryOptions(path))
	switch {
	case errors.Is(err, ErrConflict) && name != filter.DefaultStore && name != catalog.SystemStore:
		return nil, nil // somebody's copy of another store
	case err != nil && d.ctx.Err() == nil:
		d.report.Stores = append(d.report.Stores, StoreReport{Name: name, Failure: err.Error(), Remedy: remedyFor(err)})
		return nil, nil
	case err != nil:
		return nil, err
	}
	defer s.Close()
	found, err := s.Verify()
	if err != nil {
		return nil, err
	}
	report := d.describe(name, s.Outcome, found)
	report.noteContent(s, found)
	d.addBadBlocks(&report, s, found)
	if report.Remedy == RemedySalvage {
		report.SetAside = d.freeAsideFolder(name)
	}
	d.report.Stores = append(d.report.Stores, report)
	if d.request.DryRun || report.Remedy == "" && !d.request.Rebuild {
		return s.State.Values, nil
	}
	if err := d.setAside(&report, s, found); err != nil {
		return nil, fmt.Errorf("setting the damaged files of store %q aside: %w", name, err)
	}
	if s.Outcome.Refusal != nil {
		if err := s.Resume(); err != nil {
			return nil, err
		}
	}
	if err := s.Close(); err != nil {
		return nil, err
	}
	d.env.Opening.Rebuild = true
	defer func() { d.env.Opening.Rebuild = false }()
	mended, err := store.Open(d.env, path, store.Options{})
	if err != nil {
		return nil, err
	}
	return s.State.Values, errors.Join(mended.Mend(d.ctx, found), mended.Close())
}

// addBadBlocks condemns a journal file even if its bad blocks held nothing.
func (d *doctor) addBadBlocks(report *StoreReport, s *recovery.Store, found *recovery.Findings) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, block := range d.blocks {
		if block.File = d.relative(block.File); slices.Contains(report.Damage, block) {
			continue
		}
		report.Damage, report.Remedy = append(report.Damage, block), RemedySalvage
		for _, f := range s.Journal.Files() {
			if journal.FileName(f.Number) == filepath.Base(block.File) {
				found.Damaged = append(found.Damaged, f.Number)
			}
		}
	}
	d.blocks = nil
}

func (d *doctor) relative(path string) string {
	if rest, err := filepath.Rel(d.dir, path); err == nil && !strings.HasPrefix(rest, "..") {
		return filepath.ToSlash(rest)
	}
	return path
}

func (d *doctor) freeAsideFolder(name string) string {
	for n := 1; ; n++ {
		if folder := filepath.Join(layout.Damaged(d.dir), fmt.Sprintf("%s-%d", name, n)); !exists(d.env.FS, folder) {
			return d.relative(folder)
		}
	}
}

// setAside copies what the salvage is about to change or remove.
func (d *doctor) setAside(report *StoreReport, s *recovery.Store, found *recovery.Findings) error {
	if report.SetAside == "" {
		return nil
	}
	folder, manifests := filepath.Join(d.dir, report.SetAside), layout.Manifests(d.storePath(report.Name))
	if err := vfs.MkdirAll(d.env.FS, folder); err != nil {
		return err
	}
	originals := manifests[:]
	for _, number := range found.Damaged {
		originals = append(originals, s.Journal.Path(number))
	}
	for _, path := range originals {
		if err := vfs.Copy(d.env.FS, path, filepath.Join(folder, filepath.Base(path))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return d.ctx.Err()
}
