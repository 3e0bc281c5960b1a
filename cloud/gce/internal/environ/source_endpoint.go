package environ

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// endpointSource trades the token-body for a token at the token-url.
type endpointSource struct {
	client *http.Client
	url    string
	body   Secret
}

func (s endpointSource) String() string { return "the token-url " + redactURL(s.url) }

func (endpointSource) member(context.Context) string { return "" }

// fetch shows the VM's own token only to an endpoint that wants to know who
// is asking. The stock provider always shows it, so endpoints may require it,
// but a control plane outside Compute Engine has none to show.
func (s endpointSource) fetch(ctx context.Context) (accessToken, error) {
	token, err := s.post(ctx, "")
	if errors.Is(err, statusError(http.StatusUnauthorized)) || errors.Is(err, statusError(http.StatusForbidden)) {
		vm, vmErr := metadataSource{s.client}.fetch(ctx)
		if vmErr != nil {
			return accessToken{}, fmt.Errorf("%w, and there is no token of the VM to show it: %s", markRefusal(err), vmErr.Error())
		}
		token, err = s.post(ctx, vm.value)
	}
	return token, markRefusal(err)
}

func (s endpointSource) post(ctx context.Context, bearer Secret) (accessToken, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, strings.NewReader(string(s.body)))
	if err != nil {
		return accessToken{}, fmt.Errorf("%w: the URL is not valid", ErrNoCredentials)
	}
	request.Header.Set("Content-Type", "application/json")
	if bearer != "" {
		request.Header.Set("Authorization", "Bearer "+string(bearer))
	}
	body, err := send(s.client, request)
	if err != nil {
		return accessToken{}, err
	}
	var reply struct {
		AccessToken string    `json:"accessToken"`
		ExpireTime  time.Time `json:"expireTime"`
	}
	// The decoder's error would quote the reply.
	if json.Unmarshal(body, &reply) != nil {
		return accessToken{}, errors.New("the reply is not JSON with accessToken and an RFC 3339 expireTime")
	}
	return accessToken{value: Secret(reply.AccessToken), expiry: reply.ExpireTime}, nil
}
