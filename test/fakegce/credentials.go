package fakegce

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"strings"
	"sync"
)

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

// ImpersonationFile returns a credentials file that impersonates account, with
// ServiceAccountKey as its source.
func (s *Server) ImpersonationFile(baseURL, account string) []byte {
	return marshal(map[string]any{
		"type": "impersonated_service_account", "source_credentials": json.RawMessage(s.ServiceAccountKey(baseURL)),
		"service_account_impersonation_url": impersonationURL(baseURL, account),
	})
}

// FederationFile returns a credentials file that exchanges the text in
// subjectFile for a token, and with that impersonates account, if one is given.
func (s *Server) FederationFile(baseURL, subjectFile, account string) []byte {
	file := map[string]any{
		"type": "external_account", "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
		"audience":  "//iam.googleapis.com/" + identityPool + "/providers/cluster",
		"token_url": strings.TrimSuffix(baseURL, "/") + TokenExchangePath, "credential_source": map[string]string{"file": subjectFile},
	}
	if account != "" {
		file["service_account_impersonation_url"] = impersonationURL(baseURL, account)
	}
	return marshal(file)
}

func impersonationURL(baseURL, account string) string {
	return strings.TrimSuffix(baseURL, "/") + impersonatePath + account + impersonateVerb
}
