package fakegce

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

// StaticToken is a bearer token that is always good.
const StaticToken = "fakegce-static-token"

// The fake checks no signature, so the key need not follow the seed. It is slow to make.
var privateKeyPEM = sync.OnceValue(func() string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(fmt.Sprintf("fakegce: making a key: %v", err))
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
})

// ServiceAccountKey returns a JSON key file whose token_uri is this Server,
// reached at baseURL.
func (s *Server) ServiceAccountKey(baseURL string) []byte {
	project := s.Config().Project
	return marshal(map[string]string{
		"type": "service_account", "project_id": project, "private_key_id": "fake", "private_key": privateKeyPEM(),
		"client_email": serviceAccount(project), "token_uri": strings.TrimSuffix(baseURL, "/") + OAuthPath,
	})
}

// RevokeTokens ends every token issued so far, but for StaticToken.
func (s *Server) RevokeTokens() {
	defer s.lock()()
	clear(s.tokens)
}

func serviceAccount(project string) string { return "routes@" + project + ".iam.gserviceaccount.com" }

func (s *Server) authenticate(h http.Header) *Error {
	token, ok := strings.CutPrefix(h.Get("Authorization"), "Bearer ")
	switch {
	case !ok:
		return NoCredentials()
	case token == StaticToken, time.Now().Before(s.tokens[token]):
		return nil
	default:
		return InvalidCredentials()
	}
}

func (s *Server) issueToken() (token string, expiry time.Time) {
	token, expiry = fmt.Sprintf("fakegce-token-%016x", s.rand.Uint64()), time.Now().Add(s.cfg.TokenLifetime)
	s.tokens[token] = expiry
	return token, expiry
}

func (s *Server) serveAuth(r *http.Request, body []byte, caller string) (reply, error) {
	method, handle := MetadataGet, s.serveMetadata
	switch path := r.URL.Path; {
	case path == OAuthPath:
		method, handle = OAuthToken, s.serveOAuth
	case path == TokenURLPath:
		method, handle = TokenURL, s.serveTokenURL
	case strings.HasPrefix(path, metadataPath) && strings.HasSuffix(path, "/token"):
		method = MetadataToken
	}
	rec := &Call{Request: Request{Caller: caller, Method: method}, UserAgent: r.UserAgent(), Query: r.URL.RawQuery}
	unlock := s.lock()
	s.stamp(rec)
	s.ledger.authCalls = append(s.ledger.authCalls, rec)
	unlock()

	fault := s.faultFor(rec.Request, true)
	rep, err := s.withFault(r.Context(), fault, func() (reply, error) {
		defer s.lock()()
		return handle(r, body), nil
	}, func() {})
	if err == nil && (method == MetadataGet || method == MetadataToken) {
		rep.header.Set("Metadata-Flavor", "Google")
	}
	s.settle(rec, fault, rep, err)
	return rep, err
}

func (s *Server) serveOAuth(r *http.Request, body []byte) reply {
	form, err := url.ParseQuery(string(body))
	grant := form.Get("grant_type")
	signed := grant == "urn:ietf:params:oauth:grant-type:jwt-bearer" && strings.Count(form.Get("assertion"), ".") == 2
	refreshed := grant == "refresh_token" && form.Get("refresh_token") != ""
	if r.Method != http.MethodPost || err != nil || (!signed && !refreshed) {
		rep := jsonReply(http.StatusBadRequest, []byte(`{"error":"invalid_grant","error_description":"Bad Request"}`))
		rep.refusal = RefusedInvalid
		return rep
	}
	return s.oauthTokenReply()
}

func (s *Server) oauthTokenReply() reply {
	token, _ := s.issueToken()
	return jsonReply(http.StatusOK, fmt.Appendf(nil, `{"access_token":%q,"expires_in":%d,"token_type":"Bearer"}`,
		token, int(s.cfg.TokenLifetime.Seconds())))
}

func (s *Server) serveTokenURL(r *http.Request, _ []byte) reply {
	if r.Method != http.MethodPost {
		return notFoundPage()
	}
	if err := s.authenticate(r.Header); err != nil && s.cfg.Behavior.TokenURLNeedsBearer {
		return s.errorReply(err)
	}
	token, expiry := s.issueToken()
	return jsonReply(http.StatusOK, fmt.Appendf(nil, `{"accessToken":%q,"expireTime":%q}`, token, expiry.UTC().Format(time.RFC3339Nano)))
}

func (s *Server) serveMetadata(r *http.Request, _ []byte) reply {
	key, ok := strings.CutPrefix(r.URL.Path, metadataPath)
	switch {
	case r.URL.Path == "/":
		return textReply("computeMetadata/\n")
	case !ok:
		return notFoundPage()
	case r.Header.Get("Metadata-Flavor") != "Google":
		rep := newReply(http.StatusForbidden, "text/html; charset=UTF-8", []byte("Missing Metadata-Flavor:Google header."))
		rep.refusal = RefusedPermission
		return rep
	default:
		return s.metadataValue(key)
	}
}

func (s *Server) metadataValue(key string) reply {
	p := s.project(s.cfg.MetadataProject)
	switch strings.Replace(key, serviceAccount(p.id), "default", 1) {
	case "project/project-id":
		return textReply(p.id)
	case "project/numeric-project-id":
		return textReply(strconv.FormatUint(p.number, 10))
	case "instance/zone":
		return textReply(fmt.Sprintf("projects/%d/zones/%s", p.number, s.cfg.Zone))
	case "instance/network-interfaces/0/network":
		return textReply(fmt.Sprintf("projects/%d/networks/%s", s.cfg.ProjectNumber, s.cfg.Network))
	case "instance/service-accounts/default/email":
		return textReply(serviceAccount(p.id))
	case "instance/service-accounts/default/scopes":
		return textReply("https://www.googleapis.com/auth/cloud-platform\n")
	case "instance/service-accounts/default/token":
		return s.oauthTokenReply()
	case "universe/universe-domain":
		return textReply("googleapis.com")
	default:
		return notFoundPage()
	}
}

func textReply(text string) reply { return newReply(http.StatusOK, "application/text", []byte(text)) }
