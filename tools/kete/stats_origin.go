package main

import "fmt"

// origin says whose directory a report is about, and how far it can be trusted.
type origin struct {
	Format      string       `json:"format"` // "kete", "kahadb" or "mkahadb"
	UpperBounds []upperBound `json:"upper_bounds,omitzero"`
}

// upperBound is a store whose figures may include what was consumed.
type upperBound struct {
	Store  string `json:"store"`
	Reason string `json:"reason"`
}

const (
	formatKete    = "kete"
	formatKahaDB  = "kahadb"
	formatMKahaDB = "mkahadb"
)

var keteOrigin = origin{Format: formatKete}

func (o origin) isKahaDB() bool { return o.Format == formatKahaDB || o.Format == formatMKahaDB }

func (o origin) formatName() string {
	switch o.Format {
	case formatKahaDB:
		return "KahaDB"
	case formatMKahaDB:
		return "mKahaDB"
	}
	return "kete"
}

func (o origin) caveats() (lines []string) {
	for _, bound := range o.UpperBounds {
		lines = append(lines, printable(fmt.Sprintf("What is pending in store %q is only an upper bound: %s", bound.Store, bound.Reason)))
	}
	return lines
}
