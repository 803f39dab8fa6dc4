package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ketedb/kete/mstore"
)

func newBenchCommand(std streams) *cobra.Command {
	var write writeFlags
	var report reportFlags
	duration := benchDuration(10 * time.Second)
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure kete beside the limit of a disk",
		Long: `Measure kete on the disk that holds DIR, beside that disk's bare limit: one write and
one sync for each group of messages, over a file that is already written. Messages
have 1 KiB, and each figure is the median of the rounds that there was time for.

DIR can be any folder. The work is done in a temporary folder inside it, which is
removed afterwards. That holds at most 320 MiB of messages, and a few spare journal
files. The queues are bench.0 to bench.7. Quotas and archives in --config are ignored.`,
		Example: `  kete bench /var/lib/broker
  kete bench . --duration 1m --config kete.toml --json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			options := benchOptions(write.options())
			options.Logger = std.console.logger()
			var outcome benchReport
			err := inTemporaryFolder(args[0], func(folder string) (err error) {
				run := benchRun{folder: folder, options: options, duration: time.Duration(duration), console: std.console}
				outcome, err = run.measure(cmd.Context())
				return err
			})
			if errors.Is(err, context.Canceled) {
				return errInterrupted
			}
			if err != nil {
				return err
			}
			return report.print(std.out, outcome)
		},
	}
	setOperands(cmd, dirOperand)
	addFlag(cmd, "duration", "", &duration, "about how long to measure in all", "10s", "1m")
	write.register(cmd)
	report.register(cmd)
	return cmd
}

// benchOptions drops archives, which would outlast the temporary folder, and
// quotas, which were set for other traffic.
func benchOptions(options mstore.Options) mstore.Options {
	options.MustExist = false
	options.Store.ArchiveDir, options.Store.MaxBytes = "", 0
	options.Routes = slices.Clone(options.Routes)
	for i, route := range options.Routes {
		if route.Options != nil {
			store := *route.Options
			store.ArchiveDir, store.MaxBytes = "", 0
			options.Routes[i].Options = &store
		}
	}
	return options
}

func inTemporaryFolder(dir string, use func(folder string) error) error {
	folder, err := os.MkdirTemp(dir, "kete-bench-")
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot make a temporary folder in %s: %w", dir, cause.Err)
	}
	if err != nil {
		return err
	}
	err = use(folder)
	return joinErrors(err, os.RemoveAll(folder))
}

type benchDuration time.Duration

func (v *benchDuration) Type() string   { return "DURATION" }
func (v *benchDuration) String() string { return time.Duration(*v).String() }

func (v *benchDuration) Set(text string) error {
	duration, err := time.ParseDuration(text)
	if err != nil || duration < time.Millisecond {
		return errors.New("must be 1ms or more and in ms, s, m or h, such as 30s or 2m")
	}
	*v = benchDuration(duration)
	return nil
}
