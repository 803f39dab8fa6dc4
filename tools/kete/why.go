package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ketedb/kete/internal/bytesize"
	"github.com/ketedb/kete/mstore"
)

func newWhyCommand(std streams) *cobra.Command {
	var report reportFlags
	var all bool
	cmd := &cobra.Command{
		Use:   "why",
		Short: "Explain what holds the disk",
		Long: `Show which queues keep each journal file on the disk, and what consuming each
queue would free. The queue that holds the most comes first.

FREES counts the files that only that queue holds, and its own bytes in the
files that it shares, which compaction then gives back.

No byte is changed, even in a directory that a crash left behind.`,
		Example: `  kete why data
  kete why data --json | jq '.queues[0]'`,
		RunE: func(_ *cobra.Command, args []string) error {
			var files []mstore.FileStats
			err := std.withEngine(args[0], readOnly(), func(engine *mstore.Engine) (err error) {
				defer std.console.showProgress(func() string { return "reading the index..." })()
				files, err = engine.Files()
				return err
			})
			if err != nil {
				return err
			}
			outcome := explainDisk(files)
			outcome.all = all
			return report.print(std.out, outcome)
		},
	}
	setOperands(cmd, dirOperand)
	report.register(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "list every queue of a file, not only the largest three")
	return cmd
}

type whyReport struct {
	Bytes     int64              `json:"bytes"`
	LiveBytes int64              `json:"live_bytes"`
	Queues    []offender         `json:"queues"` // the worst first
	Files     []mstore.FileStats `json:"files"`

	all bool
}

// offender is what one queue holds in all files.
type offender struct {
	mstore.Holder
	Files      int   `json:"files"`
	FilesAlone int   `json:"files_alone"`
	FreesBytes int64 `json:"frees_bytes"`
}

func explainDisk(files []mstore.FileStats) whyReport {
	r := whyReport{Files: files, Queues: []offender{}}
	places := map[mstore.Holder]int{}
	for _, f := range files {
		r.Bytes += f.Bytes
		r.LiveBytes += f.LiveBytes
		for _, h := range f.Holders {
			who := h
			who.Messages, who.LiveBytes, who.Oldest = 0, 0, time.Time{}
			if _, seen := places[who]; !seen {
				places[who] = len(r.Queues)
				r.Queues = append(r.Queues, offender{Holder: who})
			}
			r.Queues[places[who]].add(f, h)
		}
	}
	slices.SortStableFunc(r.Queues, func(a, b offender) int {
		return cmp.Or(cmp.Compare(b.FreesBytes, a.FreesBytes), cmp.Compare(b.Files, a.Files))
	})
	return r
}

func (o *offender) add(f mstore.FileStats, h mstore.Holder) {
	o.Files++
	o.Messages += h.Messages
	o.LiveBytes += h.LiveBytes
	if o.Oldest.IsZero() || !h.Oldest.IsZero() && h.Oldest.Before(o.Oldest) {
		o.Oldest = h.Oldest
	}
	if len(f.Holders) == 1 {
		o.FilesAlone++
		o.FreesBytes += f.Bytes
	} else {
		o.FreesBytes += h.LiveBytes
	}
}

func (r whyReport) String() string {
	now := time.Now()
	parts := []string{r.summary(now)}
	if len(r.Queues) > 0 {
		rows := [][]string{{"QUEUE", "MESSAGES", "LIVE", "FILES", "ALONE IN", "FREES", "OLDEST"}}
		for _, o := range r.Queues {
			rows = append(rows, []string{
				o.Queue, withCommas(o.Messages), bytesize.Format(o.LiveBytes), withCommas(int64(o.Files)),
				withCommas(int64(o.FilesAlone)), bytesize.Format(o.FreesBytes), age(o.Oldest, now),
			})
		}
		parts = append(parts, formatTable(1, rows))
	}
	rows := [][]string{{"FILE", "HELD BY", "MESSAGES", "LIVE", "OLDEST", "FILE SIZE"}}
	for _, f := range r.Files {
		rows = append(rows, r.fileRows(f, now)...)
	}
	return strings.Join(append(parts, formatTable(2, rows)), "\n\n")
}

func (r whyReport) summary(now time.Time) string {
	journal := fmt.Sprintf("The journal has %s in %s, of which %s is pending.",
		bytesize.Format(r.Bytes), counted(int64(len(r.Files)), "file"), bytesize.Format(r.LiveBytes))
	var text string
	if len(r.Queues) == 0 {
		text = "No queue holds anything.\n" + journal
	} else {
		worst := r.Queues[0]
		text = fmt.Sprintf("Queue %q holds %s with %s, the oldest from %s ago; consuming it would free %s.\n%s",
			worst.Queue, counted(int64(worst.Files), "file"), counted(worst.Messages, "message"),
			age(worst.Oldest, now), bytesize.Format(worst.FreesBytes), journal)
	}
	const worthCollecting = 64 << 10
	if r.Bytes > r.LiveBytes*3/2+worthCollecting {
		text += " 'kete gc' would free most of the rest."
	}
	return text
}

func (r whyReport) fileRows(f mstore.FileStats, now time.Time) [][]string {
	const listed = 3
	var rows [][]string
	for i, h := range f.Holders {
		if i == listed && !r.all {
			rows = append(rows, []string{"", "(" + counted(int64(len(f.Holders)-listed), "more queue") + ")", "", "", "", ""})
			break
		}
		rows = append(rows, []string{"", h.Queue, withCommas(h.Messages), bytesize.Format(h.LiveBytes), age(h.Oldest, now), ""})
	}
	if len(rows) == 0 {
		reason := "(nothing: due for collection)"
		if f.Active {
			reason = "(nothing: being written)"
		}
		rows = [][]string{{"", reason, "0", "0 B", "-", ""}}
	}
	rows[0][0], rows[0][5] = f.Store+"/"+f.Name, bytesize.Format(f.Bytes)
	return rows
}
