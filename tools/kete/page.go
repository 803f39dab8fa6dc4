package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ketedb/kete/mstore"
)

func newReportCommand(std streams) *cobra.Command {
	var output string
	var quick bool
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Write a web page about a directory",
		Long: `Write one page with a map of the journal files, what holds the disk, the queues by
depth and age, undecided transactions and damage. It needs no network, has no
script, and shows names but no headers or bodies.

It reads every record, as "kete verify" does, unless --quick is given. If there is
damage or a quarantined store, the page says so and the exit status is 1.

DIR may also be a KahaDB or mKahaDB directory. No byte of it is changed, and the
page cannot be written among its stores.`,
		Example: `  kete report data -o report.html
  kete report /var/lib/activemq/kahadb --quick -o - | gzip > report.html.gz`,
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := preparePageFile(output, args[0], std.out)
			if err != nil {
				return err
			}
			found, err := std.examine(cmd.Context(), args[0], quick)
			if err != nil {
				return interruptedOr(err)
			}
			var page bytes.Buffer
			if err := newPage(args[0], found, time.Now()).render(&page); err != nil {
				return err
			}
			if err := file.write(page.Bytes()); err != nil {
				return err
			}
			if found.trouble != nil && output != "-" {
				return fmt.Errorf("wrote %s; %w", output, found.trouble)
			}
			if output != "-" {
				std.console.note("wrote %s", output)
			}
			return found.trouble
		},
	}
	setOperands(cmd, dirOperand)
	cmd.Flags().VarP(&textValue{text: &output, kind: "FILE", check: checkPath}, "output", "o", "write the page here, or with - to standard output")
	cmd.Flags().BoolVar(&quick, "quick", false, "do not look for damage")
	addCheck(cmd, func(*cobra.Command, []string) error {
		if output == "" {
			return errors.New("name the page's file, as in -o report.html")
		}
		return nil
	})
	return cmd
}

// examination is all that a page tells.
type examination struct {
	stats    statsReport
	disk     whyReport
	verified bool
	findings []finding
	trouble  error // says what to do next
}

// finding is what is amiss in one store, or left by a crash.
type finding struct {
	Store   string
	Damaged bool
	Notes   []string
	places  []mstore.Damage
}

func (std streams) examine(ctx context.Context, dir string, quick bool) (*examination, error) {
	if isKahaDB(dir) {
		d, err := std.openKahaDB(ctx, dir, !quick)
		if err != nil {
			return nil, err
		}
		health := kahadbHealth(d)
		return &examination{
			stats: kahadbStats(d), disk: kahadbDisk(d), verified: !quick, findings: health.findings(), trouble: kahadbTrouble(d),
		}, nil
	}

	found := &examination{verified: !quick}
	err := std.withEngine(dir, readOnly(), func(engine *mstore.Engine) (err error) {
		found.stats = newStatsReport(keteOrigin, engine.Stats())
		found.disk, err = std.explainEngine(engine)
		return err
	})
	if err != nil && !errors.Is(err, mstore.ErrDamaged) {
		return nil, err
	}
	found.trouble = joinErrors(err, storeTrouble(found.stats.Stores))
	if quick {
		if err != nil {
			found.findings = []finding{{Damaged: true, Notes: []string{err.Error()}}}
		}
		return found, nil
	}

	progress, stop := std.console.readingProgress()
	defer stop()
	health, err := mstore.Verify(ctx, dir, &mstore.VerifyOptions{Progress: progress})
	if err != nil {
		return nil, err
	}
	for _, s := range health.Stores {
		if notes := storeNotes(s); len(notes) > 0 {
			found.findings = append(found.findings, finding{s.Name, s.Remedy != "" || s.Failure != "", notes, s.Damage})
		}
	}
	if next := nextStep(health, dir); next != nil {
		found.trouble = next
	}
	return found, nil
}
