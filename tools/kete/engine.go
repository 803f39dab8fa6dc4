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
		return err
	}
	if err = use(engine); errors.Is(err, context.Canceled) {
		err = errInterrupted
	}
	return joinErrors(err, engine.Close())
}

// withQueue is withEngine for a verb that works on one queue, which must exist.
func (std streams) withQueue(dir, name string, options mstore.Options, use func(*mstore.Queue) error) error {
	return std.withEngine(dir, options, func(engine *mstore.Engine) error {
		queue, err := engine.Queue(name)
		if errors.Is(err, mstore.ErrNotFound) {
			return fmt.Errorf("no queue %q in %s; %s", name, dir, queueHint(name, queueNames(engine)))
		}
		if err != nil {
			return err
		}
		return use(queue)
	})
}

func queueHint(typed string, names []string) string {
	const maxListed = 5
	switch near := nearMatches(typed, names); {
	case len(near) > 0:
		return "did you mean " + quoteAll(near, " or ") + "?"
	case len(names) == 0:
		return "it has no queues"
	case len(names) <= maxListed:
		return "it has " + quoteAll(names, ", ")
	}
	return "'kete stats' lists its " + counted(int64(len(names)), "queue")
}

func queueNames(engine *mstore.Engine) []string {
	var names []string
	for _, queue := range engine.Queues() {
		names = append(names, queue.Name())
	}
	return names
}
