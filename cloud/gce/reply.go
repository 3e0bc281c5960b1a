package gce

import (
	"fmt"
	"io"
)

// The limits of one reply. A page has 500 items: as we ask for them some 300 KiB,
// and with every field of a VM some 4 MiB, 15,000 objects and 100,000 values.
// Bytes alone bound nothing, since "{}" decodes to a struct of up to a kilobyte.
const (
	maxReplyBytes   = 8 << 20
	maxReplyObjects = 30_000
	maxReplyValues  = 250_000
)

var (
	errTooManyBytes  = fmt.Errorf("the reply is too large: over %d MiB", maxReplyBytes>>20)
	errTooManyValues = fmt.Errorf("the reply is too large: over %d objects or %d values", maxReplyObjects, maxReplyValues)
)

// boundedJSON fails as soon as a body passes a limit, before any of it is decoded.
type boundedJSON struct {
	io.ReadCloser
	bytes, objects, values int
	inString, escaped      bool
}

func (b *boundedJSON) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.bytes += n
	for _, c := range p[:n] {
		switch {
		case b.escaped:
			b.escaped = false
		case c == '"':
			b.inString = !b.inString
		case b.inString:
			b.escaped = c == '\\'
		case c == '{':
			b.objects++
		case c == ',', c == '[':
			b.values++
		}
	}
	switch {
	case b.objects > maxReplyObjects, b.values > maxReplyValues:
		return 0, errTooManyValues
	case b.bytes > maxReplyBytes:
		return 0, errTooManyBytes
	}
	return n, err
}
