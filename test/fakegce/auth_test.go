package fakegce_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/oauth2/google"

	"github.com/routepace/routepace/test/fakegce"
)

func TestExchangedCredentialsNeedTheCloudPlatformScope(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	server := httptest.NewServer(w.Server)
	defer server.Close()
	subject := filepath.Join(t.TempDir(), "subject")
	equal(t, "writing", os.WriteFile(subject, []byte("subject"), 0o600), nil)

	for kind, file := range map[google.CredentialsType][]byte{
		google.ImpersonatedServiceAccount: w.ImpersonationFile(server.URL, "other@example.test"),
		google.ExternalAccount:            w.FederationFile(server.URL, subject, ""),
	} {
		for scope, want := range map[fakegce.Scope]bool{fakegce.ScopeCompute: false, fakegce.ScopeCloudPlatform: true} {
			_, err := must(google.CredentialsFromJSONWithType(t.Context(), file, kind, string(scope))).TokenSource.Token()
			equal(t, string(kind)+" with "+string(scope), err == nil, want)
		}
	}
}

func TestScopesAndThePerimeterRefuseInTheirOwnWords(t *testing.T) {
	w := newWorld(t, fakegce.Config{AccessScopes: []fakegce.Scope{fakegce.ScopeComputeReadOnly}})
	var issued struct {
		Token string `json:"access_token"`
	}
	_, body := w.fetch(http.MethodGet, "/computeMetadata/v1/instance/service-accounts/default/token", "Google")
	equal(t, "decoding", json.Unmarshal([]byte(body), &issued), nil)
	w.api = newAPI(t, withToken(w.Transport(), issued.Token))

	w.wantListed("a read")
	mentions(t, errOf(w.insert(1)), "ACCESS_TOKEN_SCOPE_INSUFFICIENT", true)
	w.Update(func(c *fakegce.Config) { c.OutsidePerimeter = true })
	mentions(t, errOf(w.api.Routes.List(project).Do()), "SECURITY_POLICY_VIOLATED", true)
}

func TestExternalIPv6IsOnlyInAnAccessConfig(t *testing.T) {
	w := newWorld(t, fakegce.Config{})
	w.AddVM(fakegce.VM{Name: "vm", IPv6: netip.MustParseAddr("2001:db8::"), ExternalIPv6: true})
	nic := must(w.api.Instances.Get(project, zone, "vm").Do()).NetworkInterfaces[0]
	equal(t, "internal", nic.Ipv6Address, "")
	equal(t, "external", nic.Ipv6AccessConfigs[0].ExternalIpv6, "2001:db8::")
}
