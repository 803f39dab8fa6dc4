package main

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// printable escapes whatever a terminal would obey rather than show. Names and
// paths are other people's text; letters of any script pass unchanged.
func printable(text string) string {
	var shown strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if r == utf8.RuneError && size == 1 || unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		shown.WriteString(char)
		text = text[size:]
	}
	return shown.String()
}

func quoteAll(names []string, separator string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
	}
	return strings.Join(quoted, separator)
}

// withCommas writes a count in groups of three digits.
func withCommas(count int64) string {
	digits := strconv.FormatInt(count, 10)
	for at := len(digits) - 3; at > 0 && digits[at-1] != '-'; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// counted writes "1 file" or "1,024 files".
func counted(count int64, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return withCommas(count) + " " + noun
}

// joinErrors is errors.Join on one line, and says a shared cause only once.
func joinErrors(first, second error) error {
	switch {
	case first == nil:
		return second
	case second == nil || strings.Contains(first.Error(), second.Error()):
		return first
	}
	return fmt.Errorf("%w; %w", first, second)
}
