package fakegce

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// StaticToken is a bearer token that is always good, for every scope.
const StaticToken = "fakegce-static-token"

// Scope is an OAuth scope, or a VM's access scope.
type Scope string

// The scopes that the fake tells apart.
const (
	ScopeCloudPlatform         Scope = "https://www.googleapis.com/auth/cloud-platform"
	ScopeCloudPlatformReadOnly Scope = "https://www.googleapis.com/auth/cloud-platform.read-only"
	ScopeCompute               Scope = "https://www.googleapis.com/auth/compute"
	ScopeComputeReadOnly       Scope = "https://www.googleapis.com/auth/compute.readonly"
)

const (
	identityPool    = "projects/1/locations/global/workloadIdentityPools/pool"
	impersonateVerb = ":generateAccessToken"
)

// grant is what a token stands for.
type grant struct {
	user   string
	scopes []Scope
	expiry time.Time
}

// RevokeTokens ends every token issued so far, but for StaticToken.
func (s *Server) RevokeTokens() {
	defer s.lock()()
	clear(s.tokens)
}

// ServiceAccount returns the address that the metadata server names.
func (s *Server) ServiceAccount() string {
	defer s.rlock()()
	return s.serviceAccount()
}

func (s *Server) serviceAccount() string {
	return serviceAccount(cmp.Or(s.cfg.MetadataProject, s.cfg.Project))
}

func serviceAccount(project string) string { return "routes@" + project + ".iam.gserviceaccount.com" }

// authorize returns the principal of a request whose token has one of the
// scopes. If none is given, any token will do.
func (s *Server) authorize(h http.Header, scopes ...Scope) (user string, _ *Error) {
	token, ok := strings.CutPrefix(h.Get("Authorization"), "Bearer ")
	g := s.tokens[token]
	switch {
	case !ok:
		return "", NoCredentials()
	case token == StaticToken:
		return s.serviceAccount(), nil
	case !time.Now().Before(g.expiry):
		return "", InvalidCredentials()
	case len(scopes) > 0 && !slices.ContainsFunc(g.scopes, func(held Scope) bool { return slices.Contains(scopes, held) }):
		return "", InsufficientScopes()
	default:
		return g.user, nil
	}
}

func (s *Server) issueToken(user string, scopes []Scope) string {
	token := fmt.Sprintf("fakegce-token-%016x", s.rand.Uint64())
	s.tokens[token] = grant{user: user, scopes: scopes, expiry: time.Now().Add(s.cfg.TokenLifetime)}
	return token
}

func (s *Server) serveAuth(r *http.Request, body []byte, caller string) (reply, error) {
	method, handle := MetadataGet, s.serveMetadata
	switch path := r.URL.Path; {
	case path == OAuthPath:
		method, handle = OAuthToken, s.serveOAuth
	case path == TokenURLPath:
		method, handle = TokenURL, s.serveTokenURL
	case path == TokenExchangePath:
		method, handle = TokenExchange, s.serveExchange
	case strings.HasPrefix(path, impersonatePath):
		method, handle = Impersonate, s.serveImpersonation
	case strings.HasPrefix(path, metadataPath) && strings.HasSuffix(path, "/token"):
		method = MetadataToken
	}
	rep, err := s.serveSimple(r, authService, Request{Caller: caller, Method: method}, func() reply { return handle(r, body) })
	if err == nil && (method == MetadataGet || method == MetadataToken) {
		rep.header.Set("Metadata-Flavor", "Google")
	}
	return rep, err
}

func (s *Server) serveOAuth(r *http.Request, body []byte) reply {
	form, err := url.ParseQuery(string(body))
	switch kind := form.Get("grant_type"); {
	case r.Method != http.MethodPost || err != nil:
	case kind == "refresh_token" && form.Get("refresh_token") != "":
		// The scopes were fixed at the login, and gcloud asks for this one.
		return s.oauthTokenReply(s.serviceAccount(), []Scope{ScopeCloudPlatform})
	case kind == "urn:ietf:params:oauth:grant-type:jwt-bearer":
		if g, ok := parseAssertion(form.Get("assertion")); ok {
			return s.oauthTokenReply(g.user, g.scopes)
		}
	}
	return oauthRefusal("invalid_grant")
}

// parseAssertion reads what a signed JWT asks for. It checks no signature.
func parseAssertion(jwt string) (grant, bool) {
	parts := strings.Split(jwt, ".")
	if len(parts) != 3 {
		return grant{}, false
	}
	var claims struct{ Iss, Scope string }
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return grant{}, false
	}
	return grant{user: claims.Iss, scopes: parseScopes(claims.Scope)}, true
}

func parseScopes(text string) (scopes []Scope) {
	for scope := range strings.FieldsSeq(text) {
		scopes = append(scopes, Scope(scope))
	}
	return scopes
}

func (s *Server) serveExchange(r *http.Request, body []byte) reply {
	form, err := url.ParseQuery(string(body))
	scopes := parseScopes(form.Get("scope"))
	switch {
	case r.Method != http.MethodPost || err != nil || form.Get("subject_token") == "":
		return oauthRefusal("invalid_grant")
	case !slices.Contains(scopes, ScopeCloudPlatform):
		return oauthRefusal("invalid_scope")
	default:
		return s.oauthTokenReply("principal://iam.googleapis.com/"+identityPool+"/subject/routes", scopes)
	}
}

func (s *Server) serveImpersonation(r *http.Request, body []byte) reply {
	account, ok := strings.CutSuffix(strings.TrimPrefix(r.URL.Path, impersonatePath), impersonateVerb)
	if !ok || r.Method != http.MethodPost {
		return notFoundPage()
	}
	if _, err := s.authorize(r.Header, ScopeCloudPlatform); err != nil {
		return s.errorReply(err)
	}
	var request struct{ Scope []Scope }
	if err := json.Unmarshal(body, &request); err != nil {
		return s.errorReply(parseError(err))
	}
	return s.datedTokenReply(account, request.Scope)
}

func (s *Server) serveTokenURL(r *http.Request, _ []byte) reply {
	if r.Method != http.MethodPost {
		return notFoundPage()
	}
	if _, err := s.authorize(r.Header); err != nil && s.cfg.Behavior.TokenURLNeedsBearer {
		return s.errorReply(err)
	}
	return s.datedTokenReply(s.serviceAccount(), []Scope{ScopeCloudPlatform})
}

func oauthRefusal(code string) reply {
	rep := jsonReply(http.StatusBadRequest, fmt.Appendf(nil, `{"error":%q,"error_description":"Bad Request"}`, code))
	rep.refusal = RefusedInvalid
	return rep
}

func (s *Server) oauthTokenReply(user string, scopes []Scope) reply {
	return jsonReply(http.StatusOK, fmt.Appendf(nil, `{"access_token":%q,"expires_in":%d,"token_type":"Bearer"}`,
		s.issueToken(user, scopes), int(s.cfg.TokenLifetime.Seconds())))
}

// datedTokenReply gives the token's end as a time on the cloud's clock.
func (s *Server) datedTokenReply(user string, scopes []Scope) reply {
	token := s.issueToken(user, scopes)
	expiry := s.tokens[token].expiry.Add(s.cfg.ClockSkew)
	return jsonReply(http.StatusOK, fmt.Appendf(nil, `{"accessToken":%q,"expireTime":%q}`, token, expiry.UTC().Format(time.RFC3339Nano)))
}
