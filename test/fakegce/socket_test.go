package fakegce_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"

	"github.com/routepace/routepace/test/fakegce"
)

func withToken(base http.RoundTripper, token string) *http.Client {
	return &http.Client{Transport: &oauth2.Transport{Base: base, Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})}}
}

func TestServesOverHTTP2(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	server := httptest.NewUnstartedServer(w.Server)
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	client := withToken(server.Client().Transport, fakegce.StaticToken)
	w.api = newAPI(t, client, option.WithEndpoint(server.URL+fakegce.APIPath))
	w.api.UserAgent = "tester (gzip)"

	equal(t, "insert", w.outcome(w.insert(1)), "ok")
	equal(t, "caller is the User-Agent", strings.HasSuffix(w.Calls()[0].Caller, "tester (gzip)"), true)
	w.SetFault(fakegce.Times(1, fakegce.Fault{Drop: true, AfterEffect: true}))
	equal(t, "stream reset", strings.Contains(w.outcome(w.insert(2)), "stream error"), true)
	w.wantListed("after the reset", name(1), name(2))

	for agent, want := range map[string]bool{"tester": false, "tester (gzip)": true} {
		req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+fakegce.APIPath+"projects/"+project, nil))
		req.Header.Set("User-Agent", agent)
		resp, err := client.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "HTTP version", resp.ProtoMajor, 2)
		equal(t, "gzipped for "+agent, resp.Uncompressed, want)
		equal(t, "closing", resp.Body.Close(), nil)
	}
}

func TestServiceAccountKeyGetsAToken(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	server := httptest.NewServer(w.Server)
	defer server.Close()
	key := must(google.JWTConfigFromJSON(w.ServiceAccountKey(server.URL), compute.ComputeScope))
	w.api = newAPI(t, key.Client(t.Context()), option.WithEndpoint(server.URL+fakegce.APIPath))

	equal(t, "insert", w.outcome(w.insert(1)), "ok")
	equal(t, "token call", w.AuthCalls()[0].Method, fakegce.OAuthToken)
	w.RevokeTokens()
	equal(t, "revoked", w.outcome(w.insert(2)), "401 authError")
}

// fetch makes an in-memory request outside Compute.
func (w *world) fetch(method, path, flavor string) (status int, body string) {
	w.t.Helper()
	req := must(http.NewRequestWithContext(w.t.Context(), method, "http://127.0.0.1"+path, nil))
	req.Header.Set("Metadata-Flavor", flavor)
	resp, err := w.Transport().RoundTrip(req)
	if err != nil {
		w.t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	if strings.HasPrefix(path, "/computeMetadata/") {
		equal(w.t, "reply's flavor", resp.Header.Get("Metadata-Flavor"), "Google")
	}
	return resp.StatusCode, string(must(io.ReadAll(resp.Body)))
}

func TestMetadataDescribesTheVM(t *testing.T) {
	w := newWorld(t, fakegce.Config{ProjectNumber: 7, MetadataProject: "service"})
	w.AddProject("service", 8)
	for key, want := range map[string]string{
		"project/project-id":                    "service",
		"project/numeric-project-id":            "8",
		"instance/zone":                         "projects/8/zones/" + zone,
		"instance/network-interfaces/0/network": "projects/7/networks/default",
	} {
		_, got := w.fetch(http.MethodGet, "/computeMetadata/v1/"+key, "Google")
		equal(t, key, got, want)
	}
	status, _ := w.fetch(http.MethodGet, "/computeMetadata/v1/project/project-id", "")
	equal(t, "without the header", status, http.StatusForbidden)
	w.SetAuthFault(fakegce.Always(fakegce.Fault{Err: fakegce.BackendError()}, fakegce.MetadataGet))
	status, _ = w.fetch(http.MethodGet, "/computeMetadata/v1/project/project-id", "Google")
	equal(t, "with a fault", status, http.StatusServiceUnavailable)
}

func TestIssuedTokensWorkUntilTheyExpire(t *testing.T) {
	inBubble(t, fakegce.Config{}, func(t *testing.T, w *world) {
		var issued struct {
			Metadata string    `json:"access_token"`
			TokenURL string    `json:"accessToken"`
			Expiry   time.Time `json:"expireTime"`
		}
		for path, method := range map[string]string{
			"/computeMetadata/v1/instance/service-accounts/default/token": http.MethodGet, fakegce.TokenURLPath: http.MethodPost,
		} {
			_, body := w.fetch(method, path, "Google")
			equal(t, path, json.Unmarshal([]byte(body), &issued), nil)
		}
		try := func(client *http.Client) string { return verdict(errOf(newAPI(t, client).Projects.Get(project).Do())) }
		equal(t, "no token", try(&http.Client{Transport: w.Transport()}), "401 required")
		equal(t, "metadata token", try(withToken(w.Transport(), issued.Metadata)), "ok")
		equal(t, "token-url token", try(withToken(w.Transport(), issued.TokenURL)), "ok")
		pass(time.Until(issued.Expiry))
		equal(t, "expired", try(withToken(w.Transport(), issued.TokenURL)), "401 authError")
	})
}
