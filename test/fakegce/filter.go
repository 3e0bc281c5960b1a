package fakegce

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// filterFields gives, for each field that a filter may name, its value in an item.
type filterFields[T any] map[string]func(T, view) string

type predicate[T any] func(T) bool

var (
	regexTermStart = regexp.MustCompile(`^\s*([\w.]+)\s+(eq|ne)\s+`)
	comparison     = regexp.MustCompile(`^([\w.]+)\s*(!=|<=|>=|=|<|>|:)\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^\s()"']+)`)

	errFilterSyntax = errors.New("not a comparison, or the two forms of filter are mixed")
)

// filterParser reads one of the two forms of filter: AIP-160 comparisons, or
// regular expressions with eq and ne. The first term decides which.
type filterParser[T any] struct {
	rest   string
	fields filterFields[T]
	view   view
}

func parseFilter[T any](text string, fields filterFields[T], v view) (predicate[T], error) {
	p := &filterParser[T]{rest: strings.TrimSpace(text), fields: fields, view: v}
	switch {
	case regexTermStart.MatchString(p.rest):
		return p.regexTerm(p.rest)
	case regexTermStart.MatchString(strings.TrimPrefix(p.rest, "(")):
		return p.regexTerms()
	}
	match, err := p.conjunction()
	if err == nil && p.rest != "" {
		err = errFilterSyntax
	}
	return match, err
}

func (p *filterParser[T]) skip(n int) { p.rest = strings.TrimSpace(p.rest[n:]) }

// accept consumes the token if it comes next.
func (p *filterParser[T]) accept(token string) bool {
	if !strings.HasPrefix(p.rest, token) {
		return false
	}
	p.skip(len(token))
	return true
}

func (p *filterParser[T]) field(name string) (func(T) string, error) {
	get, ok := p.fields[name]
	if !ok {
		return nil, fmt.Errorf("unknown field %s", name)
	}
	v := p.view
	return func(item T) string { return get(item, v) }, nil
}

// regexTerms reads (a eq x) (b ne y). No AND may stand between them.
func (p *filterParser[T]) regexTerms() (predicate[T], error) {
	var terms []predicate[T]
	for p.rest != "" {
		end := closingParenthesis(p.rest)
		if end < 0 {
			return nil, errFilterSyntax
		}
		term, err := p.regexTerm(p.rest[1:end])
		if err != nil {
			return nil, err
		}
		terms = append(terms, term)
		p.skip(end + 1)
	}
	return allOf(terms), nil
}

// closingParenthesis finds the partner of the parenthesis that text starts with, or -1.
func closingParenthesis(text string) int {
	depth := 0
	for i := 0; i < len(text) && text[0] == '('; i++ {
		switch text[i] {
		case '\\':
			i++
		case '(':
			depth++
		case ')':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

func (p *filterParser[T]) regexTerm(text string) (predicate[T], error) {
	m := regexTermStart.FindStringSubmatch(text)
	if m == nil {
		return nil, errFilterSyntax
	}
	get, err := p.field(m[1])
	if err != nil {
		return nil, err
	}
	pattern, quoted := unquote(strings.TrimSpace(text[len(m[0]):]))
	if !quoted && (strings.Contains(pattern, " AND ") || strings.Contains(pattern, " OR ")) {
		return nil, errFilterSyntax
	}
	re, err := regexp.Compile("^(?:" + pattern + ")$")
	if err != nil {
		return nil, err
	}
	// Neighbouring items mostly agree in fields such as network, so remember the last verdict.
	want := m[2] == "eq"
	last, verdict := "", re.MatchString("")
	return func(item T) bool {
		if value := get(item); value != last {
			last, verdict = value, re.MatchString(value)
		}
		return verdict == want
	}, nil
}

// conjunction reads terms joined by AND or by nothing. In AIP-160, OR binds more tightly.
func (p *filterParser[T]) conjunction() (predicate[T], error) {
	var terms []predicate[T]
	for {
		term, err := p.disjunction()
		if err != nil {
			return nil, err
		}
		terms = append(terms, term)
		if p.rest == "" || p.rest[0] == ')' {
			return allOf(terms), nil
		}
		p.accept("AND")
	}
}

func (p *filterParser[T]) disjunction() (predicate[T], error) {
	left, err := p.term()
	if err != nil || !p.accept("OR") {
		return left, err
	}
	right, err := p.disjunction()
	return func(item T) bool { return left(item) || right(item) }, err
}

func (p *filterParser[T]) term() (predicate[T], error) {
	if p.accept("(") {
		inner, err := p.conjunction()
		if err == nil && !p.accept(")") {
			err = errFilterSyntax
		}
		return inner, err
	}
	m := comparison.FindStringSubmatch(p.rest)
	if m == nil {
		return nil, errFilterSyntax
	}
	p.skip(len(m[0]))
	get, err := p.field(m[1])
	if err != nil {
		return nil, err
	}
	want, _ := unquote(m[3])
	if text, err := strconv.Unquote(m[3]); err == nil {
		want = text
	}
	return func(item T) bool { return holds(get(item), m[2], want) }, nil
}

func holds(got, operator, want string) bool {
	switch operator {
	case "=":
		return got == want
	case "!=":
		return got != want
	case ":":
		return got == want || (want == "*" && got != "")
	case "<":
		return compareValues(got, want) < 0
	case "<=":
		return compareValues(got, want) <= 0
	case ">":
		return compareValues(got, want) > 0
	default:
		return compareValues(got, want) >= 0
	}
}

// compareValues orders two times, two numbers, or else two strings.
func compareValues(a, b string) int {
	if x, err := time.Parse(time.RFC3339, a); err == nil {
		if y, err := time.Parse(time.RFC3339, b); err == nil {
			return x.Compare(y)
		}
	}
	if x, err := strconv.ParseUint(a, 10, 64); err == nil {
		if y, err := strconv.ParseUint(b, 10, 64); err == nil {
			return cmp.Compare(x, y)
		}
	}
	return strings.Compare(a, b)
}

func unquote(text string) (inner string, quoted bool) {
	if n := len(text); n >= 2 && (text[0] == '"' || text[0] == '\'') && text[n-1] == text[0] {
		return text[1 : n-1], true
	}
	return text, false
}

func allOf[T any](terms []predicate[T]) predicate[T] {
	return func(item T) bool {
		for _, term := range terms {
			if !term(item) {
				return false
			}
		}
		return true
	}
}
