package fakegce

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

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
		return textReply(lines(s.cfg.AccessScopes))
	case "instance/service-accounts/default/token":
		return s.oauthTokenReply(s.serviceAccount(), s.cfg.AccessScopes)
	case "universe/universe-domain":
		return textReply("googleapis.com")
	default:
		return notFoundPage()
	}
}

func lines(scopes []Scope) string {
	var b strings.Builder
	for _, scope := range scopes {
		b.WriteString(string(scope) + "\n")
	}
	return b.String()
}

func textReply(text string) reply { return newReply(http.StatusOK, "application/text", []byte(text)) }
