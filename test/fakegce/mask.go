package fakegce

import (
	"errors"
	"fmt"
	"strings"
)

// mask is a parsed `fields` selector. A nil mask selects everything.
//
// A mask also serves as the schema of a reply: there, "*" stands for the keys
// of a map, and a field with only "*" below it is not checked further.
type mask map[string]mask

// parseMask reads a selector such as nextPageToken,items(name,error/errors).
// With a schema, it refuses fields that the reply cannot have.
func parseMask(selector string, schema mask) (mask, error) {
	if selector == "" {
		return nil, nil
	}
	m, rest, err := parseSelections(selector)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", selector, err)
	case rest != "":
		return nil, fmt.Errorf("%s: unexpected %q", selector, rest)
	case schema != nil:
		return m, m.check(schema)
	}
	return m, nil
}

func mustMask(selector string) mask {
	m, err := parseMask(selector, nil)
	if err != nil {
		panic(err)
	}
	return m
}

func parseSelections(text string) (mask, string, error) {
	m := mask{}
	for {
		one, rest, err := parseSelection(text)
		if err != nil {
			return nil, "", err
		}
		m.absorb(one)
		var more bool
		if text, more = strings.CutPrefix(strings.TrimSpace(rest), ","); !more {
			return m, text, nil
		}
	}
}

func parseSelection(text string) (mask, string, error) {
	end := strings.IndexAny(text, ",/()")
	if end < 0 {
		end = len(text)
	}
	name, rest := strings.TrimSpace(text[:end]), text[end:]
	if name == "" {
		return nil, "", errors.New("a field name is missing")
	}
	var (
		sub mask
		err error
	)
	switch {
	case strings.HasPrefix(rest, "/"):
		sub, rest, err = parseSelection(rest[1:])
	case strings.HasPrefix(rest, "("):
		var closed bool
		sub, rest, err = parseSelections(rest[1:])
		if rest, closed = strings.CutPrefix(rest, ")"); err == nil && !closed {
			err = errors.New("a parenthesis is not closed")
		}
	}
	return mask{name: sub}, rest, err
}

// absorb adds what other selects to m.
func (m mask) absorb(other mask) {
	for name, sub := range other {
		if mine, ok := m[name]; ok {
			sub = union(mine, sub)
		}
		m[name] = sub
	}
}

func union(a, b mask) mask {
	if a == nil || b == nil {
		return nil
	}
	m := mask{}
	m.absorb(a)
	m.absorb(b)
	return m
}

func (m mask) check(schema mask) error {
	for name, sub := range m {
		below, known := schema[name]
		anyKey, isMap := schema["*"]
		switch {
		case isMap && anyKey == nil, name == "*" && schema != nil && !isMap:
			continue
		case isMap:
			below = anyKey
		case !known:
			return errors.New(name)
		}
		if err := sub.check(below); err != nil {
			return err
		}
	}
	return nil
}

// field returns the mask for one member of an object, and whether it is selected.
func (m mask) field(name string) (mask, bool) {
	sub, named := m[name]
	wild, isWild := m["*"]
	switch {
	case named && isWild:
		return union(sub, wild), true
	case isWild:
		return wild, true
	default:
		return sub, named || m == nil
	}
}

// apply appends the selected parts of value to out. The value is compact JSON
// of the fake's own making, so it is cut up as bytes and never decoded.
func (m mask) apply(out, value []byte) []byte {
	if m == nil || (value[0] != '{' && value[0] != '[') {
		return append(out, value...)
	}
	out = append(out, value[0])
	start := len(out)
	for rest := value[1 : len(value)-1]; len(rest) > 0; {
		var key, item []byte
		sub, selected := m, true
		if value[0] == '{' {
			key, rest = cutJSON(rest, ':')
			sub, selected = m.field(string(key[1 : len(key)-1]))
		}
		if item, rest = cutJSON(rest, ','); !selected {
			continue
		}
		if len(out) > start {
			out = append(out, ',')
		}
		if key != nil {
			out = append(append(out, key...), ':')
		}
		out = sub.apply(out, item)
	}
	return append(out, value[len(value)-1])
}

// cutJSON cuts data at the first sep that is outside all strings and brackets.
func cutJSON(data []byte, sep byte) (before, after []byte) {
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{', c == '[':
			depth++
		case c == '}', c == ']':
			depth--
		case c == sep && depth == 0:
			return data[:i], data[i+1:]
		}
	}
	return data, nil
}
