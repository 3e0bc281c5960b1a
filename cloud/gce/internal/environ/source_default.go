package environ

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

// cloudPlatformScope is the only one that both IAM Credentials, which impersonated
// and federated credentials go through, and Service Usage accept. Roles set the limits.
const cloudPlatformScope = "https://www.googleapis.com/auth/cloud-platform"

// oauthErrorCode matches the part of a refusal that is safe to repeat (RFC 6749, section 5.2).
var oauthErrorCode = regexp.MustCompile(`\b(invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type)\b`)

// defaultSource gives application default credentials. It makes the search
// itself, because google.FindDefaultCredentials probes for the metadata server
// with a client of its own and remembers a failure for ever. Each fetch searches
// anew, so a key file may appear late or be rotated.
type defaultSource struct {
	client *http.Client
	// universe is the only one whose credentials will do, or "" for any.
	universe string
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

func (s *defaultSource) member(ctx context.Context) string {
	if path := credentialsFile(); path != "" {
		file, _ := readCredentials(path)
		return file.member()
	}
	return metadataSource{s.client}.member(ctx)
}

func (s *defaultSource) fetchWithFile(ctx context.Context, path string) (accessToken, error) {
	file, err := readCredentials(path)
	if err != nil {
		return accessToken{}, fmt.Errorf("%w: %w", ErrNoCredentials, err)
	}
	universe := cmp.Or(file.Universe, DefaultUniverse)
	if s.universe != "" && s.universe != universe {
		return accessToken{}, fmt.Errorf("%w: they are for the universe %s, not %s; set %s", ErrNoCredentials, quote(universe), s.universe, universeEnv)
	}

	if s.client.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.client.Timeout)
		defer cancel()
	}
	exchange := &tokenExchange{ctx: ctx, base: s.client.Transport}
	client := &http.Client{Transport: exchange}
	var source oauth2.TokenSource
	if file.Type == google.ServiceAccount && universe != DefaultUniverse {
		// Other universes have no token server for keys: they take a token that the key has signed.
		source, err = google.JWTAccessTokenSourceWithScope(file.data, cloudPlatformScope)
	} else {
		source, err = exchangingSource(context.WithValue(ctx, oauth2.HTTPClient, client), file)
	}
	if err != nil {
		return accessToken{}, exchange.explain(err)
	}
	token, err := source.Token()
	if err != nil {
		return accessToken{}, exchange.explain(err)
	}
	return accessToken{value: Secret(token.AccessToken), expiry: token.Expiry}, nil
}

func exchangingSource(ctx context.Context, file credentials) (oauth2.TokenSource, error) {
	found, err := google.CredentialsFromJSONWithType(ctx, file.data, file.Type, cloudPlatformScope)
	if err != nil {
		return nil, err
	}
	return found.TokenSource, nil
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
		return fmt.Errorf("%w: %s", ErrNoCredentials, shorten(err.Error()))
	case e.failure == nil:
		return errors.New("the token server's reply is malformed")
	}
	if code := oauthErrorCode.FindString(err.Error()); code != "" {
		return markRefusal(fmt.Errorf("%w (%s)", e.failure, code))
	}
	return markRefusal(e.failure)
}
