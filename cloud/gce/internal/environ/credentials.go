package environ

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/oauth2/google"
)

const (
	credentialsEnv = "GOOGLE_APPLICATION_CREDENTIALS"
	universeEnv    = "GOOGLE_CLOUD_UNIVERSE_DOMAIN"
	// DefaultUniverse is the domain of Google's public cloud.
	DefaultUniverse = "googleapis.com"
)

var (
	domainName = regexp.MustCompile(`^(?:[a-z0-9][-a-z0-9]{0,62}\.){1,8}[a-z][-a-z0-9]{0,62}$`)
	// impersonated finds the account in the URL of generateAccessToken.
	impersonated = regexp.MustCompile(`/serviceAccounts/([^/]+):generateAccessToken$`)
	emailAddress = regexp.MustCompile(`^[-+.\w]{1,100}@[-.\w]{1,200}$`)
)

// credentials is what we read for ourselves of a file of application default credentials.
type credentials struct {
	Type             google.CredentialsType `json:"type"`
	ClientEmail      string                 `json:"client_email"`
	Account          string                 `json:"account"`
	ImpersonationURL string                 `json:"service_account_impersonation_url"`
	Universe         string                 `json:"universe_domain"`

	data []byte
}

// credentialsFile returns the path of the application default credentials, or "".
func credentialsFile() string {
	if path := os.Getenv(credentialsEnv); path != "" {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	path := filepath.Join(home, ".config", "gcloud", "application_default_credentials.json")
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

func readCredentials(path string) (credentials, error) {
	data, err := readSmallFile(path)
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		// People do put the key itself where its path belongs.
		err = failed.Err
	}
	if err != nil {
		return credentials{}, err
	}
	text, err := decodeText(data) // PowerShell's ">" writes UTF-16
	file := credentials{data: []byte(text)}
	if err != nil || json.Unmarshal(file.data, &file) != nil || file.Type == "" {
		return credentials{}, errors.New(`not a JSON object with a "type"`)
	}
	return file, nil
}

// member returns whose tokens the file gives, as IAM writes it, or "".
func (c credentials) member() string {
	if match := impersonated.FindStringSubmatch(c.ImpersonationURL); match != nil {
		return member("serviceAccount", strings.Replace(match[1], "%40", "@", 1))
	}
	return cmp.Or(member("serviceAccount", c.ClientEmail), member("user", c.Account))
}

func member(kind, email string) string {
	if !emailAddress.MatchString(email) {
		return ""
	}
	return kind + ":" + email
}

// FindUniverse sets Universe from the environment, or else from the credentials file.
func (c *Config) FindUniverse() error {
	source, domain := universeEnv, os.Getenv(universeEnv)
	if domain == "" && meansDefaultCredentials(c.TokenURL) {
		// A file that is missing or broken is reported when a token is wanted.
		file, _ := readCredentials(credentialsFile())
		source, domain = "universe_domain in the credentials file", file.Universe
	}
	if c.Universe = cmp.Or(domain, DefaultUniverse); !domainName.MatchString(c.Universe) {
		return fmt.Errorf("%s: %s is not a domain such as %s", source, quote(domain), DefaultUniverse)
	}
	return nil
}
