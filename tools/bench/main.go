// Command bench measures kete beside the bare disk and its peers, and writes a
// table, a chart and the raw figures. Run it with `make bench`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/ketedb/kete/tools/bench/report"
)

func main() {
	if request, isChild := os.LookupEnv(requestVariable); isChild {
		exit(serve(request))
	}
	settings, err := parseFlags(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		os.Exit(2)
	}
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restoreSignals) // a second signal ends the process at once
	exit(run(ctx, settings, os.Stdout, os.Stderr))
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// run writes what was measured also if some of it failed.
func run(ctx context.Context, s settings, stdout, progress io.Writer) error {
	if err := os.MkdirAll(s.out, 0o777); err != nil {
		return err
	}
	var results *report.Results
	var failure error
	if s.render != "" {
		results, failure = report.Load(s.render)
	} else {
		results, failure = measureAll(ctx, s, progress)
	}
	if results == nil {
		return failure
	}
	if err := results.Save(s.out); err != nil {
		return errors.Join(failure, err)
	}
	fmt.Fprint(stdout, results.Markdown())
	fmt.Fprintf(progress, "wrote %s.{md,svg,json}\n", filepath.Join(s.out, report.BaseName))
	return failure
}
