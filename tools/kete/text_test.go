package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPrintable(t *testing.T) {
	for text, want := range map[string]string{
		`kōrero "注文" a\b`:   `kōrero "注文" a\b`,
		"می\u200cروم":       "می\u200cروم",
		"a\tb\n\x1b[0m\x7f": `a\tb\n\x1b[0m\x7f`,
		"\u009b\u202e\xff":  `\u009b\u202e\xff`,
	} {
		assert.Equal(t, want, printable(text))
	}
}

func TestNearMatches(t *testing.T) {
	names := []string{"eu.orders", "invoices", "order", "orders"}
	assert.Equal(t, []string{"orders", "order", "eu.orders"}, nearMatches("ORDERS", names))
	assert.Equal(t, []string{"invoices"}, nearMatches("invocie", names))
	assert.Empty(t, nearMatches("x", names))
}

func TestCounted(t *testing.T) {
	for count, want := range map[int64]string{0: "0 files", 1: "1 file", 999: "999 files", 1_234_567: "1,234,567 files"} {
		assert.Equal(t, want, counted(count, "file"))
	}
}

func TestAge(t *testing.T) {
	now := time.Date(2026, 1, 10, 0, 0, 0, 0, time.UTC)
	assert.Equal(t, "-", age(time.Time{}, now))
	for elapsed, want := range map[time.Duration]string{
		-time.Hour: "0 s", 90 * time.Second: "90 s", time.Hour: "60 min", 47 * time.Hour: "47 h", 100 * time.Hour: "4 days",
	} {
		assert.Equal(t, want, age(now.Add(-elapsed), now))
	}
}

func TestProgressShowsOnlyOnATerminalAndMakesWayForMessages(t *testing.T) {
	for terminal, want := range map[bool]string{
		true:  "busy\r    \rkete: note\nbusy\r    \r",
		false: "kete: note\n",
	} {
		// The bubble's clock is simulated: these sleeps take no time and cannot race.
		synctest.Test(t, func(t *testing.T) {
			var shown strings.Builder
			c := &console{w: &shown, terminal: terminal}
			stop := c.showProgress(func() string { return "busy" })
			time.Sleep(progressInterval * 3 / 2)
			c.say("note")
			time.Sleep(progressInterval)
			stop()
			assert.Equal(t, want, shown.String())
		})
	}
}
