package config

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	placeholder     = regexp.MustCompile(`\$\{([^${}:]*)(:[^${}]*)?\}`)
	notAlphanumeric = regexp.MustCompile(`[^A-Za-z0-9]`)
)

// expand fills ${name} and ${name:default} from the environment, which stands
// in for Java's system properties: ${activemq.data} is also ACTIVEMQ_DATA.
func (s setting) expand() (setting, error) {
	var missing error
	source := s.text
	s.text = strings.TrimSpace(placeholder.ReplaceAllStringFunc(source, func(whole string) string {
		match := placeholder.FindStringSubmatch(whole)
		variable := strings.ToUpper(notAlphanumeric.ReplaceAllString(match[1], "_"))
		for _, name := range []string{match[1], variable} {
			// An empty one would turn "${data}/archive" into "/archive".
			if text := os.Getenv(name); text != "" {
				return text
			}
		}
		if match[2] == "" && missing == nil {
			missing = s.errorf("%s has no value; set the environment variable %s, or write the value in its place", whole, variable)
		}
		return strings.TrimPrefix(match[2], ":")
	}))
	if missing != nil {
		return s, missing
	}
	if rest := placeholder.ReplaceAllString(source, ""); strings.Contains(rest, "${") || strings.Contains(rest, "#{") {
		return s, s.errorf("%q cannot be filled in; only ${name} and ${name:default} can", source)
	}
	return s, s.checkText()
}

// readAttribute stores an attribute's value in out, if the element has it.
// Only here are placeholders filled, so those in ignored attributes need no value.
func readAttribute[T any](e *element, name string, out *T, read func(setting) (T, error)) error {
	s, ok := e.attribute(name)
	if !ok {
		return nil
	}
	s, err := s.expand()
	if err != nil {
		return err
	}
	*out, err = read(s)
	return err
}

// boolean takes the spellings that Spring does.
func (s setting) boolean() (bool, error) {
	switch strings.ToLower(s.text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, s.errorf("expected true or false, found %q", s.text)
}

func (s setting) milliseconds() (time.Duration, error) {
	n, err := strconv.ParseUint(s.text, 10, 32)
	if err != nil {
		return 0, s.errorf("expected a number of milliseconds such as 1000, found %q", s.text)
	}
	// Zero asks for the shortest wait, but to the engine it means the default.
	return time.Duration(max(n, 1)) * time.Millisecond, nil
}

func (s setting) percent() (int64, error) {
	n, err := strconv.ParseInt(s.text, 10, 64)
	if err != nil || n < 0 || n > 100 {
		return 0, s.errorf("expected a whole number from 0 to 100, found %q", s.text)
	}
	return n, nil
}
