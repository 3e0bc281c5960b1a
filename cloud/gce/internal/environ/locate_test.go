package environ

import (
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

// No test opens a socket: every client is in memory.
const metadataHost = "127.0.0.1:1"

func TestMain(m *testing.M) {
	if err := os.Setenv("GCE_METADATA_HOST", metadataHost); err != nil {
		panic(err)
	}
	m.Run()
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func clientOf(f transportFunc) *http.Client { return &http.Client{Transport: f} }

func reply(status int, body string) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	recorder.WriteHeader(status)
	_, err := recorder.WriteString(body)
	return recorder.Result(), err
}

func always(status int, body string) transportFunc {
	return func(*http.Request) (*http.Response, error) { return reply(status, body) }
}

func unreachable(*http.Request) (*http.Response, error) { return nil, errors.New("connection refused") }

// metadata is a metadata server: values by path.
type metadata map[string]string

func (m metadata) serve(r *http.Request) (*http.Response, error) {
	if r.URL.Host != metadataHost || r.Header.Get("Metadata-Flavor") != "Google" {
		return reply(http.StatusForbidden, "")
	}
	if value, ok := m[strings.TrimPrefix(r.URL.Path, "/computeMetadata/v1/")]; ok {
		return reply(http.StatusOK, value)
	}
	return reply(http.StatusNotFound, "")
}

func (m metadata) with(path, value string) metadata {
	changed := maps.Clone(m)
	changed[path] = value
	return changed
}

var (
	noNumberVM = metadata{"project/project-id": "vm\n", "instance/network-interfaces/0/network": "projects/11/networks/vm-net"}
	plainVM    = noNumberVM.with("project/numeric-project-id", "11")
	sharedVM   = noNumberVM.with("project/numeric-project-id", "22")
)

func TestLocateAsksOnlyForWhatIsMissing(t *testing.T) {
	for name, tc := range map[string]struct {
		config   Config
		vm       metadata
		want     Location
		requests int
	}{
		"name":          {config: Config{ProjectID: "oak", NetworkName: "n"}, want: Location{"oak", "oak", "n"}},
		"partial path":  {config: Config{ProjectID: "7", NetworkName: "global/networks/n"}, want: Location{"7", "7", "n"}},
		"full path":     {config: Config{ProjectID: "oak", NetworkName: "projects/host/global/networks/n"}, want: Location{"oak", "host", "n"}},
		"metadata path": {config: Config{ProjectID: "oak", NetworkName: "projects/9/networks/n"}, want: Location{"oak", "9", "n"}},
		"URL": {
			config: Config{ProjectID: "example.com:oak", NetworkName: "https://www.googleapis.com/compute/v1/projects/example.com:host/global/networks/n"},
			want:   Location{"example.com:oak", "example.com:host", "n"},
		},
		"host by ID and by number": {
			config: Config{ProjectID: "oak", NetworkProjectID: "host", NetworkName: "projects/9/networks/n"},
			want:   Location{"oak", "host", "n"},
		},
		"network only":              {config: Config{NetworkName: "n"}, vm: sharedVM, want: Location{"vm", "vm", "n"}, requests: 1},
		"nothing":                   {vm: plainVM, want: Location{"vm", "vm", "vm-net"}, requests: 3},
		"number not served":         {vm: noNumberVM, want: Location{"vm", "vm", "vm-net"}, requests: 3},
		"Shared VPC":                {vm: sharedVM, want: Location{"vm", "11", "vm-net"}, requests: 3},
		"Shared VPC, own ID":        {config: Config{ProjectID: "vm"}, vm: sharedVM, want: Location{"vm", "11", "vm-net"}, requests: 3},
		"Shared VPC, own number":    {config: Config{ProjectID: "22"}, vm: sharedVM, want: Location{"22", "11", "vm-net"}, requests: 2},
		"Shared VPC, other project": {config: Config{ProjectID: "oak"}, vm: sharedVM, want: Location{"oak", "oak", "vm-net"}, requests: 3},
		"Shared VPC, host given":    {config: Config{ProjectID: "vm", NetworkProjectID: "host"}, vm: sharedVM, want: Location{"vm", "host", "vm-net"}, requests: 1},
	} {
		t.Run(name, func(t *testing.T) {
			requests := 0
			got, err := tc.config.Locate(t.Context(), clientOf(func(r *http.Request) (*http.Response, error) {
				requests++
				return tc.vm.serve(r)
			}))
			if err != nil || got != tc.want || requests != tc.requests {
				t.Errorf("got %+v, %v after %d requests; want %+v after %d", got, err, requests, tc.want, tc.requests)
			}
		})
	}
}

func TestLocateFailsAtOnceAndNamesTheKeyToSet(t *testing.T) {
	requests := 0
	_, err := Config{}.Locate(t.Context(), clientOf(func(*http.Request) (*http.Response, error) {
		requests++
		return reply(http.StatusServiceUnavailable, "")
	}))
	wantError(t, err, "HTTP 503 Service Unavailable; set project-id and network-name in")
	if requests != 1 {
		t.Errorf("made %d requests, want 1", requests)
	}

	_, err = Config{NetworkName: "n"}.Locate(t.Context(), clientOf(unreachable))
	wantError(t, err, "connection refused; set project-id in")

	for _, path := range []string{projectIDPath, projectNumberPath, vmNetworkPath} {
		_, err = Config{ProjectID: "vm"}.Locate(t.Context(), clientOf(sharedVM.with(path, "<html>").serve))
		wantError(t, err, path)
		wantError(t, err, "set network-name in")
	}
}

func TestLocateDoesNotTakeAnOutageForAnUnsharedNetwork(t *testing.T) {
	_, err := Config{}.Locate(t.Context(), clientOf(func(r *http.Request) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, projectNumberPath) {
			return reply(http.StatusInternalServerError, "")
		}
		return sharedVM.serve(r)
	}))
	wantError(t, err, "HTTP 500")
}
