package trial

import (
	"bytes"
	"io"
	"sync"

	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/routepace/routepace/cmd/loadtest/internal/scenario"
)

// The stock controller logs through klog's globals, which cannot be swapped while
// a goroutine of an earlier run may use them. So all runs share one writer.
var (
	logs         logWriter
	logger       = textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&logs)))
	setGlobalLog = sync.OnceFunc(func() { klog.SetLogger(logger) })
)

// logWriter counts log entries, each of which is one write, and passes them on.
type logWriter struct {
	mu     sync.Mutex
	out    io.Writer // nil drops them
	counts logCounts
}

type logCounts struct{ entries, namingNeighbour int }

func (w *logWriter) Write(entry []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts.entries++
	if bytes.Contains(entry, []byte(scenario.NeighbourName)) {
		w.counts.namingNeighbour++
	}
	if w.out == nil {
		return len(entry), nil
	}
	return w.out.Write(entry)
}

func (w *logWriter) sendTo(out io.Writer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.out = out
}

func (w *logWriter) count() logCounts {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.counts
}
