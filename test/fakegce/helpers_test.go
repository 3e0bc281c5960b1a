package fakegce_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/routepace/routepace/test/fakegce"
)

const (
	project     = fakegce.DefaultProject
	zone        = fakegce.DefaultZone
	projectLink = "https://www.googleapis.com/compute/v1/projects/" + project
	requestID   = "7c9e6679-7425-40de-944b-e07fc1f90ae7"
	opTime      = 20 * time.Second
)

// world is a Server with one VM, named vm, and a client for it.
type world struct {
	*fakegce.Server
	t   testing.TB
	api *compute.Service
}

func newWorld(t testing.TB, cfg fakegce.Config) *world {
	t.Helper()
	s := fakegce.New(cfg)
	t.Cleanup(s.Close)
	s.AddVM(fakegce.VM{Name: "vm"})
	return &world{Server: s, t: t, api: newAPI(t, s.Client("test"))}
}

func newAPI(t testing.TB, client *http.Client, opts ...option.ClientOption) *compute.Service {
	t.Helper()
	return must(compute.NewService(t.Context(), append(opts, option.WithHTTPClient(client))...))
}

// inBubble runs a test on a virtual clock. Operations take opTime unless cfg says otherwise.
func inBubble(t *testing.T, cfg fakegce.Config, test func(*testing.T, *world)) {
	t.Helper()
	if cfg.OperationTime == nil {
		cfg.OperationTime = fakegce.Fixed(opTime)
	}
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, cfg)) })
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf[T any](_ T, err error) error { return err }

func name(i int) string { return fmt.Sprintf("r-%05d", i) }

func dest(i int) netip.Prefix {
	return netip.MustParsePrefix(fmt.Sprintf("10.%d.%d.0/24", i/256, i%256))
}

func route(i int) *compute.Route {
	return &compute.Route{
		Name: name(i), DestRange: dest(i).String(), Description: "k8s-node-route",
		Network: "global/networks/default", NextHopInstance: "zones/" + zone + "/instances/vm",
	}
}

func (w *world) insert(i int) (*compute.Operation, error) {
	return w.api.Routes.Insert(project, route(i)).Do()
}

func (w *world) put(i int) {
	w.PutRoute(fakegce.Route{Name: name(i), Dest: dest(i), Description: "k8s-node-route", NextHopVM: fakegce.VMRef{Name: "vm"}})
}

func (w *world) state(i int) fakegce.RouteState {
	if r, ok := w.Route(name(i)); ok {
		return r.State
	}
	return fakegce.Absent
}

// listed returns the names of the static routes on all pages of a list.
func (w *world) listed(call *compute.RoutesListCall) []string {
	w.t.Helper()
	var names []string
	err := call.Pages(w.t.Context(), func(page *compute.RouteList) error {
		for _, r := range page.Items {
			if !strings.HasPrefix(r.Name, "default-route-") {
				names = append(names, r.Name)
			}
		}
		return nil
	})
	if err != nil {
		w.t.Fatalf("listing routes: %v", err)
	}
	return names
}

func (w *world) wantListed(step string, want ...string) {
	w.t.Helper()
	sameItems(w.t, step, w.listed(w.api.Routes.List(project)), want)
}

// outcome follows a write to its end: "ok", "STATUS reason", or "operation STATUS CODE".
func (w *world) outcome(op *compute.Operation, err error) string {
	if err != nil {
		return verdict(err)
	}
	if op = must(w.api.GlobalOperations.Wait(project, op.Name).Do()); op.Error != nil {
		return fmt.Sprintf("operation %d %s", op.HttpErrorStatusCode, op.Error.Errors[0].Code)
	}
	return "ok"
}

func verdict(err error) string {
	apiErr, isAPI := errors.AsType[*googleapi.Error](err)
	switch {
	case err == nil:
		return "ok"
	case isAPI && len(apiErr.Errors) > 0:
		return fmt.Sprintf("%d %s", apiErr.Code, apiErr.Errors[0].Reason)
	default:
		return err.Error()
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func sameItems[T comparable](t testing.TB, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func mentions(t testing.TB, err error, part string, want bool) {
	t.Helper()
	apiErr, ok := errors.AsType[*googleapi.Error](err)
	if !ok || strings.Contains(apiErr.Body, part) != want {
		t.Errorf("want the body's having %s to be %v, got: %v", part, want, err)
	}
}
