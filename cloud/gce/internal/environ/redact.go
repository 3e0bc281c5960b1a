package environ

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
)

// Secret is a string that hides itself when printed or marshalled.
type Secret string

func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return "[redacted]"
}

// GoString keeps %#v as discreet as String.
func (s Secret) GoString() string { return strconv.Quote(s.String()) }

// MarshalText keeps structured logs as discreet as String.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// quote shows a rejected value, unless it may hold more than was meant: a
// stray backslash joins the next line to it, and that may be the token-body.
func quote(value string) string {
	if len(value) > 200 || strings.ContainsAny(value, "=?@{") {
		return "the value"
	}
	return strconv.Quote(value)
}

// shorten cuts what is too long to repeat.
func shorten(text string) string {
	const most = 150
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most]) + "..."
	}
	return text
}

// redactURL keeps the scheme, the host and the path.
func redactURL(raw string) string {
	if raw == "" || meansDefaultCredentials(raw) {
		return raw
	}
	u, err := parseWebURL(raw)
	if err != nil {
		return "[invalid URL]"
	}
	return shorten((&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String())
}

// redactTransportError drops the URL that net/http puts in its errors, and the
// bytes that it quotes from a broken reply, which may echo the request.
func redactTransportError(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if before, _, quotes := strings.Cut(err.Error(), `"`); quotes {
		return errors.New(strings.TrimRight(before, ": "))
	}
	return err
}
