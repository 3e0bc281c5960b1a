package environ

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"sync"
	"time"
)

// ErrNoCredentials matches the errors of Token when the source refused or
// there are no credentials, and not when it was unreachable or out of order.
var ErrNoCredentials = errors.New("no usable credentials")

const (
	// refreshAhead is under the five minutes before expiry at which the
	// metadata server starts to hand out a new token.
	refreshAhead = 3 * time.Minute
	// expiryMargin lets a request arrive before its token expires.
	expiryMargin = 10 * time.Second
	// An early refresh delays a caller that could do without it, so it is kept
	// short, and after a failure it is not repeated at once.
	earlyRefreshTimeout = 5 * time.Second
	earlyRefreshPause   = 10 * time.Second
	// identifyTimeout is short, since an error waits for a name that only improves it.
	identifyTimeout = time.Second
)

// headerSafe matches what can follow "Bearer " in a header.
var headerSafe = regexp.MustCompile(`^[!-~]+$`)

type accessToken struct {
	value  Secret
	expiry time.Time
}

// A tokenSource fetches a new token on every call. Fetches do not overlap.
type tokenSource interface {
	fetch(ctx context.Context) (accessToken, error)
	// member returns whose tokens they are, as IAM writes it, or "".
	member(ctx context.Context) string
	fmt.Stringer
}

// Tokens caches the bearer token for the Compute Engine API. It is safe for
// concurrent use, and starts no goroutine: one caller fetches for the others.
type Tokens struct {
	source tokenSource

	mu          sync.Mutex // never held during I/O
	cached      Secret
	refreshAt   time.Time
	usableUntil time.Time // zero while nothing is cached
	running     *refresh
	member      string
	identified  Secret // the token that member was last asked for
}

// A refresh is one fetch. Its other fields are set before done is closed.
type refresh struct {
	done  chan struct{}
	token Secret
	err   error
	// abandoned means that the fetching caller gave up, which is no answer for the others.
	abandoned bool
}

// Tokens returns the credentials that token-url asks for, without any I/O.
// The client must not add credentials of its own.
func (c Config) Tokens(client *http.Client) *Tokens {
	switch {
	case c.TokenURL == "":
		return &Tokens{source: metadataSource{client}}
	case meansDefaultCredentials(c.TokenURL):
		source := &defaultSource{client: client}
		if c.APIEndpoint == "" { // which universe an endpoint is in, only its user knows
			source.universe = c.Universe
		}
		return &Tokens{source: source}
	default:
		return &Tokens{source: endpointSource{client: client, url: c.TokenURL, body: c.TokenBody}}
	}
}

// Source says where the tokens come from, for people to read.
func (t *Tokens) Source() string { return t.source.String() }

// Member returns whose tokens these are, such as serviceAccount:EMAIL, or "" until
// Identify has found out.
func (t *Tokens) Member() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.member
}

// Identify tries to learn Member, once for each token.
func (t *Tokens) Identify(ctx context.Context) {
	t.mu.Lock()
	token, tried := t.cached, t.identified == t.cached
	t.mu.Unlock()
	if tried {
		return
	}
	brief, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	member := t.source.member(brief)
	if ctx.Err() != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.member, t.identified = cmp.Or(member, t.member), token
}

// Invalidate drops the cached token. Call it when the API answers 401.
func (t *Tokens) Invalidate() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cached, t.usableUntil = "", time.Time{}
}

// Token returns a valid token. It fetches the next one ahead of expiry, and if
// that fails it goes on with the current one for as long as that lasts.
func (t *Tokens) Token(ctx context.Context) (string, error) {
	for ctx.Err() == nil {
		t.mu.Lock()
		now, cached, current := time.Now(), t.cached, t.running
		usable := now.Before(t.usableUntil)
		if usable && (current != nil || now.Before(t.refreshAt)) {
			t.mu.Unlock()
			return string(cached), nil
		}
		if current == nil {
			current = &refresh{done: make(chan struct{})}
			t.running = current
			t.mu.Unlock()
			t.run(ctx, current, usable)
			return string(current.token), current.err
		}
		t.mu.Unlock()

		select {
		case <-current.done:
			if !current.abandoned {
				return string(current.token), current.err
			}
		case <-ctx.Done():
		}
	}
	return "", fmt.Errorf("waiting for a token from %s: %w", t.source, ctx.Err())
}

func (t *Tokens) run(ctx context.Context, r *refresh, early bool) {
	if early {
		timeout := earlyRefreshTimeout
		if deadline, ok := ctx.Deadline(); ok {
			timeout = min(timeout, time.Until(deadline)/2)
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	token, err := t.source.fetch(ctx)
	now := time.Now()
	if err == nil {
		err = token.check(now)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err == nil:
		life := token.expiry.Sub(now)
		t.cached, r.token = token.value, token.value
		t.refreshAt = token.expiry.Add(-min(refreshAhead, life/2))
		t.usableUntil = token.expiry.Add(-min(expiryMargin, life/10))
	case now.Before(t.usableUntil):
		r.token = t.cached
		t.refreshAt = now.Add(earlyRefreshPause)
	default:
		r.err = fmt.Errorf("getting a token from %s: %w", t.source, err)
		r.abandoned = ctx.Err() != nil
	}
	t.running = nil
	close(r.done)
}

func (a accessToken) check(now time.Time) error {
	switch {
	case !headerSafe.MatchString(string(a.value)):
		return errors.New("the reply has no well-formed access token")
	case a.expiry.IsZero():
		return errors.New("the reply does not say when the token expires")
	case !a.expiry.After(now):
		return fmt.Errorf("the token expired at %s; is this machine's clock right?", a.expiry.UTC().Format(time.RFC3339))
	}
	return nil
}

// markRefusal makes a refusal match ErrNoCredentials.
func markRefusal(err error) error {
	if isRefusal(err) {
		return fmt.Errorf("%w: %w", ErrNoCredentials, err)
	}
	return err
}
