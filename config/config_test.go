package config_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/ketedb/kete/config"
	"github.com/ketedb/kete/mstore"
)

func parse(t *testing.T, text string) *config.File {
	t.Helper()
	file, err := config.Parse("conf", []byte(text))
	require.NoError(t, err, text)
	return file
}

func absolute(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	require.NoError(t, err)
	return path
}

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

type refusal struct {
	text  string
	line  int
	cause string
}

func assertRefused(t *testing.T, cases []refusal) {
	t.Helper()
	for _, c := range cases {
		_, err := config.Parse("conf", []byte(c.text))
		if assert.ErrorIs(t, err, mstore.ErrInvalid, "%.200s", c.text) {
			assert.Regexp(t, fmt.Sprintf("^conf:%d: .*%s", c.line, regexp.QuoteMeta(c.cause)), err.Error())
			assert.NotContains(t, err.Error(), "invalid argument")
		}
	}
}

func encode(t *testing.T, enc encoding.Encoding, text string) string {
	t.Helper()
	encoded, err := enc.NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	for _, name := range []string{"kete.toml", "activemq.xml", "fragment.xml"} {
		text := sample(t, name)
		want := parse(t, text)
		variants := []string{
			strings.ReplaceAll(text, "\n", "\r\n"),
			strings.ReplaceAll(text, "\n", "\r"),
			strings.ReplaceAll(text, "\n", " \t\n\u00a0\u00a0"),
			"  " + strings.TrimSpace(text),
			text + "\x1a",
		}
		for _, enc := range []encoding.Encoding{
			unicode.UTF8BOM,
			unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
			unicode.UTF16(unicode.BigEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
			utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
		} {
			variants = append(variants, encode(t, enc, text), encode(t, enc, variants[0]))
		}
		for i, variant := range variants {
			assert.Equal(t, want, parse(t, variant), "%s, variant %d", name, i)
		}
	}
}

func TestDeclaredEncoding(t *testing.T) {
	declare := func(label string) string {
		return `<?xml version="1.0" encoding='` + label + `'?><filteredKahaDB queue="größe"/>`
	}
	for _, text := range []string{
		encode(t, charmap.ISO8859_1, declare("ISO-8859-1")),
		encode(t, charmap.Windows1252, declare("Cp1252")),
		encode(t, unicode.UTF8BOM, declare("ISO-8859-1")),
		declare("UTF-16"),
		"\n" + declare("utf8"),
		declare("UTF-8") + "<!-- caf\xe9 -->",
	} {
		assert.Equal(t, "größe", parse(t, text).Options.Routes[0].Rule.Queue)
	}
	parse(t, "# caf\xe9\n[store]")
	assertRefused(t, []refusal{
		{declare("klingon"), 1, `"klingon" is not supported`},
		{encode(t, charmap.ISO8859_1, declare("UTF-8")), 1, "save the file as UTF-8"},
		{"[[route]]\nqueue = \"gr\xf6\xdfe\"", 2, "save the file as UTF-8"},
	})
}

func TestOtherKindsOfFile(t *testing.T) {
	assertRefused(t, []refusal{
		{`{"store": {}}`, 1, "JSON or YAML"},
		{"store:\n  sync: never", 1, "write key = value"},
		{"PK\x03\x04\x00\x00", 1, "not a text file"},
		{strings.Repeat("#", 4<<20+1), 1, "larger than 4 MiB"},
	})
	_, err := config.Load(filepath.Join(t.TempDir(), "missing"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestContentDecidesTheFormat(t *testing.T) {
	for name, text := range map[string]string{"a.toml": `<kahaDB journalMaxFileLength="1m"/>`, "a.xml": `store.file_size = "1m"`} {
		file, err := config.Parse(name, []byte(text))
		require.NoError(t, err)
		assert.EqualValues(t, 1<<20, file.Options.Store.FileSize)
	}
}

func TestManualsExamplesLoad(t *testing.T) {
	manual := sample(t, "../../docs/configuration.md")
	examples := regexp.MustCompile("(?s)```(?:toml|xml)\n(.*?)```").FindAllStringSubmatch(manual, -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		parse(t, example[1])
	}
}

func fuzzParse(f *testing.F, seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	located := regexp.MustCompile(`^conf:[1-9][0-9]*: `)
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := config.Parse("conf", data)
		if err != nil {
			require.ErrorIs(t, err, mstore.ErrInvalid)
			require.Regexp(t, located, err.Error())
			return
		}
		require.NoError(t, file.Options.Validate())
	})
}

func FuzzTOML(f *testing.F) {
	fuzzParse(f, sample(f, "kete.toml"), `route = [{queue = ["a", "b"]}, {}]`, "store.sync = 'never'", "\xff\xfea\x00")
}

func FuzzXML(f *testing.F) {
	fuzzParse(f, sample(f, "activemq.xml"), sample(f, "fragment.xml"), stockBroker,
		`<a:filteredKahaDB destination="topic://${a:b}" usage="#u" id="u"/>`, `<?xml version="1.0" encoding="latin1"?><kahaDB/>`)
}
