package environ

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
)

const metadataEnv = "GCE_METADATA_HOST"

// maxReplySize is far above the largest access token, 12 KiB.
const maxReplySize = 256 << 10

// A statusError is a reply other than 200. It leaves out the body, in which a
// server may echo the request.
type statusError int

func (s statusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", int(s), http.StatusText(int(s))))
}

// isRefusal tells a server that said no from one that asks to be tried again.
func isRefusal(err error) bool {
	status, ok := errors.AsType[statusError](err)
	return ok && status >= 400 && status < 500 &&
		status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

// An unreachableError is a request that got no reply at all.
type unreachableError struct{ error }

func (e unreachableError) Unwrap() error { return e.error }

// send makes one attempt and returns the body of a 200 reply. It follows no
// redirect, which would take the request's secrets to another server.
func send(client *http.Client, request *http.Request) ([]byte, error) {
	direct := *client
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := direct.Do(request)
	if err != nil {
		return nil, unreachableError{redactTransportError(err)}
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, statusError(response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize+1))
	if err != nil {
		return nil, fmt.Errorf("reading the reply: %w", redactTransportError(err))
	}
	if len(body) > maxReplySize {
		return nil, fmt.Errorf("the reply is larger than %d KiB", maxReplySize>>10)
	}
	return body, nil
}

// ExceptMetadata keeps a [http.Transport.Proxy] from being used for a metadata
// server. A proxy would reach its own, if any, and would see our tokens.
func ExceptMetadata(proxy func(*http.Request) (*url.URL, error)) func(*http.Request) (*url.URL, error) {
	return func(request *http.Request) (*url.URL, error) {
		if isMetadataServer(request.URL) {
			return nil, nil
		}
		return proxy(request)
	}
}

// isMetadataServer also knows the names by which a token-url or federated
// credentials may reach ours, or another cloud's.
func isMetadataServer(u *url.URL) bool {
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	address, _ := netip.ParseAddr(host)
	return strings.EqualFold(u.Host, os.Getenv(metadataEnv)) || address.IsLinkLocalUnicast() ||
		slices.Contains([]string{"metadata.google.internal", "metadata.goog", "metadata", "fd20:ce::254", "fd00:ec2::254"}, host)
}

// getMetadata reads one value from the metadata server. Google's own package
// for this retries out of sight and caches answers for the whole process.
func getMetadata(ctx context.Context, client *http.Client, path string) (string, error) {
	host := cmp.Or(os.Getenv(metadataEnv), "169.254.169.254")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+host+"/computeMetadata/v1/"+path, nil)
	if err != nil || strings.Contains(host, "/") {
		return "", fmt.Errorf("GCE_METADATA_HOST must be a host or host:port, not %s", quote(host))
	}
	request.Header.Set("Metadata-Flavor", "Google")
	body, err := send(client, request)
	if err != nil {
		return "", fmt.Errorf("asking the metadata server at %s for %s: %w", host, path, err)
	}
	return strings.TrimSpace(string(body)), nil
}
