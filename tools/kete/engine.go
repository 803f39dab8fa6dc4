package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/ketedb/kete/mstore"
)

// readOnly is how a verb that only reads opens a directory.
func readOnly() mstore.Options {
	return mstore.Options{ReadOnly: true, MustExist: true}
}

// withEngine opens dir, calls use, and closes it. A verb prints its report
// afterwards, because only Close makes the last changes durable.
func (std streams) withEngine(dir string, options mstore.Options, use func(*mstore.Engine) error) error {
	options.Logger = std.console.logger()
	stopProgress := std.console.showProgress(func() string { return "opening..." })
	engine, err := mstore.Open(dir, &options)
	stopProgress()
	if err != nil {
		return withVerifyHint(err, dir)
	}
	if err = use(engine); errors.Is(err, context.Canceled) {
		err = errInterrupted
	}
	return joinErrors(err, engine.Close())
}

// withQueue is withEngine for a verb that works on one queue or subscription, which must exist.
func (std streams) withQueue(dir string, a address, options mstore.Options, use func(*mstore.Queue) error) error {
	return std.withEngine(dir, options, func(engine *mstore.Engine) error {
		queue, err := finder{engine, dir}.source(a)
		if err != nil {
			return err
		}
		return use(queue)
	})
}

// storeTrouble is the error of a verb whose report may lack what some stores hold.
func storeTrouble(stores []mstore.StoreStats) error {
	var troubled []string
	for _, s := range stores {
		if s.Quarantined || s.Failure != "" || s.Warning != "" {
			troubled = append(troubled, s.Name)
		}
	}
	switch len(troubled) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("store %q needs attention", troubled[0])
	}
	return fmt.Errorf("%s need attention", counted(int64(len(troubled)), "store"))
}
