package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ketedb/kete/internal/bytesize"
	"github.com/ketedb/kete/internal/catalog"
	"github.com/ketedb/kete/mstore"
)

func newWhyCommand(std streams) *cobra.Command {
	var report reportFlags
	var all bool
	cmd := &cobra.Command{
		Use:   "why",
		Short: "Explain what holds the disk",
		Long: `Show which queues keep each journal file on the disk, and what consuming each
queue would free. The queue that holds the most comes first. A row with a TOPIC is
a subscription.

FREES counts the files that only that queue holds, and its own bytes in the
files that it shares, which compaction then gives back. A message that went to
several queues is split among them here, and is freed only once all have taken it.

A quarantined store is left out, and the exit status is then 1.

No byte is changed, even in a directory that a crash left behind.`,
		Example: `  kete why data
  kete why data --json | jq '.queues[0]'`,
		RunE: func(_ *cobra.Command, args []string) error {
			var files []mstore.FileStats
			var trouble error
			err := std.withEngine(args[0], readOnly(), func(engine *mstore.Engine) (err error) {
				defer std.console.showProgress(func() string { return "reading the index..." })()
				trouble = storeTrouble(engine.Stats().Stores)
				files, err = engine.Files()
				return err
			})
			if err != nil {
				return err
			}
			outcome := explainDisk(files)
			outcome.all = all
			return joinErrors(report.print(std.out, outcome), trouble)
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
	Store      string `json:"store"`
	Files      int    `json:"files"`
	FilesAlone int    `json:"files_alone"`
	FreesBytes int64  `json:"frees_bytes"`
}

func explainDisk(files []mstore.FileStats) whyReport {
	r := whyReport{Files: files, Queues: []offender{}}
	places := map[offender]int{}
	for _, f := range files {
		r.Bytes += f.Bytes
		r.LiveBytes += f.LiveBytes
		for _, h := range f.Holders {
			who := offender{Holder: mstore.Holder{Queue: h.Queue, Topic: h.Topic}, Store: f.Store}
			if _, seen := places[who]; !seen {
				places[who] = len(r.Queues)
				r.Queues = append(r.Queues, who)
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
		manyStores := len(r.deadBytes()) > 1
		rows := [][]string{{"QUEUE", "TOPIC", "STORE", "MESSAGES", "LIVE", "FILES", "ALONE IN", "FREES", "OLDEST"}}
		for _, o := range r.Queues {
			var store string
			if manyStores {
				store = o.Store
			}
			rows = append(rows, []string{
				holderName(o.Store, o.Holder), o.Topic, store, withCommas(o.Messages), bytesize.Format(o.LiveBytes), withCommas(int64(o.Files)),
				withCommas(int64(o.FilesAlone)), bytesize.Format(o.FreesBytes), age(o.Oldest, now),
			})
		}
		parts = append(parts, formatSparseTable(3, rows))
	}
	rows := [][]string{{"FILE", "HELD BY", "TOPIC", "MESSAGES", "LIVE", "OLDEST", "FILE SIZE"}}
	for _, f := range r.Files {
		rows = append(rows, r.fileRows(f, now)...)
	}
	return strings.Join(append(parts, formatSparseTable(3, rows)), "\n\n")
}

func (r whyReport) summary(now time.Time) string {
	journal := fmt.Sprintf("The journal has %s in %s, of which %s is pending.",
		bytesize.Format(r.Bytes), counted(int64(len(r.Files)), "file"), bytesize.Format(r.LiveBytes))
	var text string
	if len(r.Queues) == 0 {
		text = "No queue holds anything.\n" + journal
	} else {
		worst := r.Queues[0]
		text = worst.sentence(now) + "\n" + journal
	}
	// Counted for each store, since the little that each keeps adds up.
	const worthCollecting = 64 << 10
	var collectable int64
	for _, dead := range r.deadBytes() {
		collectable += max(dead-worthCollecting, 0)
	}
	if collectable > r.LiveBytes/2 {
		text += " 'kete gc' would free most of the rest."
	}
	return text
}

// deadBytes returns for each store the journal space that no pending message takes.
func (r whyReport) deadBytes() map[string]int64 {
	dead := map[string]int64{}
	for _, f := range r.Files {
		dead[f.Store] += f.Bytes - f.LiveBytes
	}
	return dead
}

func (o *offender) sentence(now time.Time) string {
	files, frees := counted(int64(o.Files), "file"), bytesize.Format(o.FreesBytes)
	if o.Store == catalog.SystemStore {
		return fmt.Sprintf("Prepared batches hold %s; deciding them with 'kete prepared' would free %s.", files, frees)
	}
	subject := fmt.Sprintf("Queue %q", o.Queue)
	if o.Topic != "" {
		subject = fmt.Sprintf("Subscription %q of topic %q", o.Queue, o.Topic)
		frees += ", once no other subscription holds them"
	}
	return fmt.Sprintf("%s holds %s with %s, the oldest from %s ago; consuming it would free %s.",
		subject, files, counted(o.Messages, "message"), age(o.Oldest, now), frees)
}

// holderName keeps the engine's own queue from passing for a user's.
func holderName(store string, h mstore.Holder) string {
	if store == catalog.SystemStore {
		return "(prepared batches)"
	}
	return h.Queue
}

func (r whyReport) fileRows(f mstore.FileStats, now time.Time) [][]string {
	const listed = 3
	var rows [][]string
	for i, h := range f.Holders {
		if i == listed && !r.all {
			rows = append(rows, []string{"", "(" + counted(int64(len(f.Holders)-listed), "more queue") + ")", "", "", "", "", ""})
			break
		}
		rows = append(rows, []string{"", holderName(f.Store, h), h.Topic, withCommas(h.Messages), bytesize.Format(h.LiveBytes), age(h.Oldest, now), ""})
	}
	if len(rows) == 0 {
		reason := "(nothing: due for collection)"
		if f.Active {
			reason = "(nothing: being written)"
		}
		rows = [][]string{{"", reason, "", "0", "0 B", "-", ""}}
	}
	rows[0][0], rows[0][6] = f.Store+"/"+f.Name, bytesize.Format(f.Bytes)
	return rows
}
