package kube

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"
)

func TestAwaitSeesTheArrivalAtOnceAndReportsEveryTenSeconds(t *testing.T) {
	const arrival = 35*time.Second + 100*time.Millisecond
	for name, down := range map[string]func(context.Context) error{
		"refused": func(context.Context) error { return errors.New("refused") },
		"hung":    func(ctx context.Context) error { <-ctx.Done(); return errSilent },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				server := &APIServer{probe: func(ctx context.Context) error {
					if time.Since(start) < arrival {
						return down(ctx)
					}
					return nil
				}}
				log := ktesting.NewLogger(ktesting.NopTL{}, ktesting.NewConfig(ktesting.BufferLogs(true)))
				if !server.Await(klog.NewContext(t.Context(), log)) {
					t.Fatal("gave up")
				}
				if late := time.Since(start) - arrival; late < 0 || late > probePeriod {
					t.Errorf("returned %v after the arrival", late)
				}
				logged := log.GetSink().(ktesting.Underlier).GetBuffer().String()
				if n := strings.Count(logged, "Waiting for the API server"); n != 4 {
					t.Errorf("%d reports, want 4:\n%s", n, logged)
				}
				if err := server.Problem(); err != nil {
					t.Errorf("still reports %v", err)
				}
			})
		})
	}
}

func TestProbeTellsTheAnswersApart(t *testing.T) {
	for _, test := range []struct {
		readyz, nodes int
		want          string
	}{
		{readyz: 200, nodes: 200},
		{readyz: 403, nodes: 200},
		{readyz: 500, nodes: 200, want: "not ready (500)"},
		{readyz: 200, nodes: 429, want: "not ready (429)"},
		{readyz: 401, nodes: 401, want: "rejects our credentials (401)"},
		{readyz: 200, nodes: 403, want: "denies us (403)"},
	} {
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(map[string]int{"/readyz": test.readyz, "/api/v1/nodes": test.nodes}[r.URL.Path])
		}))
		t.Cleanup(api.Close)
		server, err := newAPIServer(&rest.Config{Host: api.URL})
		if err != nil {
			t.Fatal(err)
		}
		err = server.probe(t.Context())
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("/readyz %d and Nodes %d: got %v, want %q", test.readyz, test.nodes, err, test.want)
		}
	}
}
