package environ

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

const (
	computeScope   = "https://www.googleapis.com/auth/compute"
	credentialsEnv = "GOOGLE_APPLICATION_CREDENTIALS"
)

// oauthErrorCode matches the part of a refusal that is safe to repeat (RFC 6749, section 5.2).
var oauthErrorCode = regexp.MustCompile(`\b(invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type)\b`)

// defaultSource gives application default credentials. It makes the search
// itself, because google.FindDefaultCredentials probes for the metadata server
// with a client of its own and remembers a failure for ever. Each fetch searches
// anew, so a key file may appear late or be rotated.
type defaultSource struct {
	client *http.Client
	// onVM is set once a metadata server has answered. From then on its silence
	// is an outage, and no longer a sign that nobody gave us credentials.
	onVM bool
}

func (*defaultSource) String() string { return "application default credentials" }

func (s *defaultSource) fetch(ctx context.Context) (accessToken, error) {
	if path := credentialsFile(); path != "" {
		token, err := s.fetchWithFile(ctx, path)
		if err != nil {
			return accessToken{}, fmt.Errorf("credentials file %s: %w", quote(path), err)
		}
		return token, nil
	}
	token, err := metadataSource{s.client}.fetch(ctx)
	if _, silent := errors.AsType[unreachableError](err); !silent {
		s.onVM = true
	} else if !s.onVM && !errors.Is(ctx.Err(), context.Canceled) {
		err = fmt.Errorf("%w: %s is not set, gcloud has saved no login, and this seems to be no VM: %w", ErrNoCredentials, credentialsEnv, err)
	}
	return token, err
}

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

func (s *defaultSource) fetchWithFile(ctx context.Context, path string) (accessToken, error) {
	data, err := readSmallFile(path)
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		// People do put the key itself where its path belongs.
		err = failed.Err
	}
	if err != nil {
		return accessToken{}, fmt.Errorf("%w: %w", ErrNoCredentials, err)
	}
	var file struct {
		Type google.CredentialsType `json:"type"`
	}
	if json.Unmarshal(data, &file) != nil || file.Type == "" {
		return accessToken{}, fmt.Errorf(`%w: not a JSON object with a "type"`, ErrNoCredentials)
	}

	if s.client.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.client.Timeout)
		defer cancel()
	}
	exchange := &tokenExchange{ctx: ctx, base: s.client.Transport}
	client := &http.Client{Transport: exchange}
	credentials, err := google.CredentialsFromJSONWithType(context.WithValue(ctx, oauth2.HTTPClient, client), data, file.Type, computeScope)
	if err != nil {
		return accessToken{}, exchange.explain(err)
	}
	token, err := credentials.TokenSource.Token()
	if err != nil {
		return accessToken{}, exchange.explain(err)
	}
	return accessToken{value: Secret(token.AccessToken), expiry: token.Expiry}, nil
}

// A tokenExchange carries the oauth2 library's requests for one fetch. The
// library sends some without a context, flattens its errors to text and puts
// replies in them, so the exchange adds the context and notes what happened.
type tokenExchange struct {
	ctx  context.Context
	base http.RoundTripper

	sent    bool
	failure error // of the last request
}

func (e *tokenExchange) RoundTrip(request *http.Request) (*http.Response, error) {
	base := e.base
	if base == nil {
		base = http.DefaultTransport
	}
	response, err := base.RoundTrip(request.WithContext(e.ctx))
	e.sent, e.failure = true, nil
	switch {
	case err != nil:
		e.failure = redactTransportError(err)
	case response.StatusCode != http.StatusOK:
		e.failure = statusError(response.StatusCode)
	}
	return response, err
}

func (e *tokenExchange) explain(err error) error {
	switch {
	case e.ctx.Err() != nil:
		return e.ctx.Err()
	case !e.sent:
		return fmt.Errorf("%w: %w", ErrNoCredentials, err)
	case e.failure == nil:
		return errors.New("the token server's reply is malformed")
	}
	if code := oauthErrorCode.FindString(err.Error()); code != "" {
		return markRefusal(fmt.Errorf("%w (%s)", e.failure, code))
	}
	return markRefusal(e.failure)
}
