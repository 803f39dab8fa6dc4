package journal_test

import (
	"fmt"
	"log"
	"os"

	"github.com/ketedb/kete/journal"
)

func Example() {
	dir, err := os.MkdirTemp("", "journal")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	j, err := journal.Open(dir, nil)
	if err != nil {
		log.Fatal(err)
	}

	// The records of one Append survive a crash together or not at all.
	records := []journal.Record{
		{Head: []byte("debit"), Body: journal.NewBody([]byte("10 from Ana"))},
		{Head: []byte("credit"), Body: journal.NewBody([]byte("10 to Ben"))},
	}
	commit, err := j.Append(records, true)
	if err != nil {
		log.Fatal(err)
	}
	if err := commit.Wait(); err != nil {
		log.Fatal(err)
	}

	record, err := j.Read(records[1].At)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("read: %s\n", record.Body.Bytes())

	for _, file := range j.Files() {
		for found, err := range j.Scan(journal.Position{File: file.Number}) {
			if err != nil {
				log.Fatal(err)
			}
			if found.Flaw != journal.Sound {
				log.Print(found.Damage)
				continue
			}
			fmt.Printf("%s: %s\n", found.Head, found.Body.Bytes())
		}
	}
	if err := j.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// read: 10 to Ben
	// debit: 10 from Ana
	// credit: 10 to Ben
}
