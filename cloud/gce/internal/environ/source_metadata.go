package environ

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
)

const (
	vmTokenPath = "instance/service-accounts/default/token"
	vmEmailPath = "instance/service-accounts/default/email"
)

// metadataSource gives the token of the VM's service account.
type metadataSource struct{ client *http.Client }

func (metadataSource) String() string { return "the VM's service account (metadata server)" }

func (s metadataSource) member(ctx context.Context) string {
	email, _ := getMetadata(ctx, s.client, vmEmailPath)
	return member("serviceAccount", email)
}

func (s metadataSource) fetch(ctx context.Context) (accessToken, error) {
	body, err := getMetadata(ctx, s.client, vmTokenPath)
	if errors.Is(err, statusError(http.StatusNotFound)) {
		err = fmt.Errorf("%w; does the VM have a service account?", err)
	}
	if err != nil {
		return accessToken{}, markRefusal(err)
	}
	var reply struct {
		AccessToken string `json:"access_token"`
		ExpiresIn   int32  `json:"expires_in"`
	}
	if json.Unmarshal([]byte(body), &reply) != nil {
		return accessToken{}, errors.New("the reply is not JSON with access_token and expires_in")
	}
	token := accessToken{value: Secret(reply.AccessToken)}
	if reply.ExpiresIn > 0 {
		token.expiry = time.Now().Add(time.Duration(reply.ExpiresIn) * time.Second)
	}
	return token, nil
}
