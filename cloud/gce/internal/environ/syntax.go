package environ

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/gcfg.v1"
	"gopkg.in/gcfg.v1/scanner"
	"gopkg.in/gcfg.v1/token"
)

// An entry is one "key = value" of the file.
type entry struct {
	line     int
	inGlobal bool
	key      string // as written
	value    string
}

// A statement is a section header or an entry, with its continuation lines.
type statement struct {
	line int
	text string
}

var (
	globalHeader = regexp.MustCompile(`(?i)^\[[ \t]*global[ \t]*\]`)
	// keyAndRest is wider than gcfg's grammar, which stops at the underscore
	// of project_id before anyone can say what was meant.
	keyAndRest   = regexp.MustCompile(`(?s)^(\pL[\pL\pN\p{Pd}_.]*)[ \t]*(=.*|[;#].*|)$`)
	gcfgPosition = regexp.MustCompile(`^\d+:\d+: `)
)

// readEntries hands the file to gcfg one statement at a time, because gcfg
// keeps neither the line of a value nor the name of a key that it cannot store.
func readEntries(data []byte) ([]entry, error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	if strings.Count(strings.TrimRight(text, "\n"), "\n") >= maxLines {
		return nil, fmt.Errorf("more than %d lines; is it the right file?", maxLines)
	}
	var entries []entry
	var inSection, inGlobal bool
	for _, s := range splitStatements(text) {
		if strings.HasPrefix(s.text, "[") {
			// gcfg allows neither "_" nor "." in the name of a section that we would ignore anyway.
			if err := readGcfg(&struct{}{}, strings.NewReplacer("_", "-", ".", "-").Replace(s.text)); err != nil {
				return nil, fmt.Errorf("line %d: bad section header: %w", s.line, err)
			}
			inSection, inGlobal = true, globalHeader.MatchString(s.text)
			continue
		}
		e, err := readEntry(s.text)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", s.line, err)
		}
		if !inSection {
			return nil, fmt.Errorf("line %d: expected a section header such as [global] before the first key", s.line)
		}
		e.line, e.inGlobal = s.line, inGlobal
		entries = append(entries, e)
	}
	return entries, nil
}

func readEntry(text string) (entry, error) {
	match := keyAndRest.FindStringSubmatch(text)
	if match == nil {
		return entry{}, errors.New(`expected "key = value", "[section]", or a comment that starts with ";" or "#"`)
	}
	key, rest := match[1], match[2]
	if !strings.HasPrefix(rest, "=") {
		if isUsedKey(key) {
			return entry{}, fmt.Errorf(`%s needs "=" and a value`, key)
		}
		return entry{key: key}, nil // a boolean, to gcfg
	}
	var file struct{ Section struct{ Key string } }
	if err := readGcfg(&file, "[section]\nkey"+rest); err != nil {
		return entry{}, fmt.Errorf("bad value: %w", err)
	}
	return entry{key: key, value: file.Section.Key}, nil
}

// readGcfg returns gcfg's complaint without its position, which is not the
// file's, and without any character of the input, which may be secret.
func readGcfg(into any, text string) (err error) {
	defer func() {
		// gcfg panics on a few strings that its own scanner lets through.
		if recover() != nil {
			err = errors.New("unbalanced quote or backslash")
		}
	}()
	if err := gcfg.FatalOnly(gcfg.ReadStringInto(into, text)); err != nil {
		cause, _, _ := strings.Cut(gcfgPosition.ReplaceAllString(err.Error(), ""), " U+")
		return errors.New(cause)
	}
	return nil
}

// splitStatements drops blank lines and comment lines. It leaves syntax errors
// for whoever reads the statements.
func splitStatements(text string) []statement {
	file := token.NewFileSet().AddFile("", 1, len(text))
	var tokens scanner.Scanner
	tokens.Init(file, []byte(text), nil, 0)

	var statements []statement
	var start token.Pos
	for {
		pos, kind, _ := tokens.Scan()
		switch ends := kind == token.EOL || kind == token.EOF; {
		case ends && start.IsValid():
			statements = append(statements, statement{
				line: file.Line(start),
				text: text[file.Offset(start):file.Offset(pos)],
			})
			start = token.NoPos
		case !ends && !start.IsValid():
			start = pos
		}
		if kind == token.EOF {
			return statements
		}
	}
}

// plainText undoes what editors and web pages do to line ends and spaces. A
// byte-order mark turns up mid-file when two files are joined.
var plainText = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "", "\u200b", "", "\u00a0", " ")

// decodeText reads UTF-8, or UTF-16 with a byte-order mark. Other bytes become
// U+FFFD, which is harmless in a comment and refused in a value that we use.
func decodeText(data []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return "", fmt.Errorf("not UTF-8 or UTF-16 text: %w", err)
	}
	// Ctrl-Z is the end-of-file mark of some Windows tools.
	text := plainText.Replace(string(bytes.TrimSuffix(decoded, []byte{0x1a})))
	if before, _, found := strings.Cut(text, "\x00"); found {
		return "", fmt.Errorf("line %d: NUL byte; save the file as UTF-8 text", 1+strings.Count(before, "\n"))
	}
	return text, nil
}
