package filter

import (
	"cmp"
	"slices"
	"unicode/utf16"
)

// candidate is a selector that matches a name, with its most specific member
// that does.
type candidate struct {
	*selector
	member *pattern
}

func (s *selector) match(kind Kind, name []string) (candidate, bool) {
	c := candidate{selector: s}
	for i := range s.members {
		m := &s.members[i]
		if m.matches(kind, name) && (c.member == nil || comparePatterns(m, c.member) < 0) {
			c.member = m
		}
	}
	return c, c.member != nil
}

// choose returns the winner among one or more candidates, whatever their order.
func choose(name string, all []candidate) candidate {
	for _, c := range all {
		if len(c.members) == 1 && c.text == name {
			return c
		}
	}
	// If one candidate beats all the others, it ends up as best. But beats is
	// not transitive, so there may be none, and best has to be checked.
	best := all[0]
	for _, c := range all[1:] {
		if beats(c, best) {
			best = c
		}
	}
	if slices.ContainsFunc(all, func(c candidate) bool { return c != best && beats(c, best) }) {
		return slices.MinFunc(all, compareCandidates)
	}
	return best
}

// beats holds in exactly one direction for two different candidates.
func beats(a, b candidate) bool {
	if a.kind == b.kind {
		aCovers, bCovers := a.covers(b.selector), b.covers(a.selector)
		if aCovers != bCovers {
			return bCovers
		}
		if order := compareUTF16(a.text, b.text); !aCovers && order != 0 {
			return order < 0
		}
	}
	return compareCandidates(a, b) < 0
}

// covers reports whether s is a single pattern that matches the text of other.
func (s *selector) covers(other *selector) bool {
	return len(s.members) == 1 && s.members[0].matches(other.kind, other.segments)
}

// compareCandidates is a total order, the most specific first.
func compareCandidates(a, b candidate) int {
	return cmp.Or(
		comparePatterns(a.member, b.member),
		cmp.Compare(len(a.members), len(b.members)),
		cmp.Compare(a.text, b.text),
		cmp.Compare(a.kind, b.kind),
	)
}

// comparePatterns puts the more specific first.
func comparePatterns(a, b *pattern) int {
	return cmp.Or(
		cmp.Compare(b.literals, a.literals),
		falseFirst(a.open, b.open),
		cmp.Compare(b.shortest, a.shortest),
		slices.CompareFunc(a.head, b.head, func(x, y string) int {
			return falseFirst(x == anySegment, y == anySegment)
		}),
	)
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// compareUTF16 orders strings as Java does.
func compareUTF16(a, b string) int {
	return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
}
